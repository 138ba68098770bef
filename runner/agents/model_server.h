// A model server that may be preempted at any moment, shared by all of a job's rollouts.

#pragma once

#include <optional>
#include <string>

#include "base/semaphore.h"
#include "base/web_client.h"
#include "runner/agents/agent.h"
#include "runner/agents/chat_protocol.h"

namespace dsec {

struct ModelAccess {
  std::string url;  // Without a final slash.
  std::string api_key_env;
  Duration request_timeout = 30min;
  Duration pause_after = 30s;
  Duration give_up_after = 24h;
};

class ModelServer {
 public:
  // Throws kInvalid if the key's variable is unset.
  ModelServer(ModelAccess access, AgentSetting setting);

  // Waits for as long as the server is away. Throws Halt if it refuses the job or has never
  // answered, and Unscorable if it keeps failing on this request alone.
  Answer Ask(const std::string& request, const Consultation& consultation);

 private:
  enum class Presence : uint8_t { kPrompt, kSlow, kSilent };

  struct Exchange {
    std::optional<WebResponse> response;  // Empty if the rollout's time ran out first.
    Duration charged{};
  };

  Exchange Post(const std::string& request, const Consultation& consultation);
  Presence Probe();
  void NoteAway(const std::string& cause, const Consultation& consultation);
  void NoteBack();
  void NotePromptOverflow(const std::string& cause);
  [[nodiscard]] Halt Halted(const std::string& problem, std::string hint) const;

  ModelAccess access_;
  AgentSetting setting_;
  bool has_replied_;
  bool told_of_overflow_ = false;
  std::string key_;
  WebRequest blank_;
  WebClient web_;
  std::optional<Deadline> away_since_;
  bool announced_ = false;
  Semaphore probing_;
  Deadline probed_;
  Presence presence_ = Presence::kSilent;
};

}  // namespace dsec
