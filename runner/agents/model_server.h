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

  // From the [agent] table.
  static ModelAccess Of(const Toml& table);
};

struct ModelCall {
  std::string_view route = "/chat/completions";
  std::string body;
  // Given whole lines of a successful response as they come. After that nothing is tried again.
  std::function<void(std::string_view)> on_lines;
};

struct Delivery {
  WebResponse response;
  Reading reading;  // kAway only if the rollout's time ran out, or a stream broke.
  Duration charged{};
  bool has_streamed = false;
};

class ModelServer {
 public:
  // Throws kInvalid if the key's variable is unset.
  ModelServer(ModelAccess access, AgentSetting setting);

  // Waits for as long as the server is away. Throws Halt if it refuses the job or has never
  // answered, and Unscorable if it keeps failing on this request alone.
  Answer Ask(const ModelCall& call, const Consultation& consultation);
  // The waiting and retrying of Ask, without its verdict on the last response.
  Delivery Deliver(const ModelCall& call, const Consultation& consultation);

 private:
  enum class Presence : uint8_t { kPrompt, kSlow, kSilent };

  struct Exchange {
    std::optional<WebResponse> response;  // Empty if the rollout's time ran out first.
    Duration charged{};
    bool has_streamed = false;
  };

  [[nodiscard]] std::string Redacted(std::string_view text) const;
  Exchange Post(const ModelCall& call, const Consultation& consultation);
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
