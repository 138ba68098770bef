// The model server that the `command` agent's program sees inside its sandbox. It adds
// the key, records each reply, and keeps track of what the program's failed requests mean for its
// score. There is one for each rollout.

#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runner/agents/agent.h"
#include "runner/agents/request_translator.h"
#include "runner/model/model_server.h"

namespace dsec::runner {

class ModelRelay {
 public:
  ModelRelay(ModelServer& server, const AgentModelConfig& model, int max_steps)
      : server_(server), model_(model), translator_(model), max_steps_(max_steps) {}

  void Serve(const AgentProgramCall& call);

  // Call this after the program has exited. Returns the ending that its last request led to. Throws
  // UnscorableError if that request failed through no fault of the agent.
  [[nodiscard]] AgentEnding FinalEnding() const;

  // Whether the model did answer the last request, with a tool call that the server could not
  // parse.
  [[nodiscard]] bool ended_on_malformed_call() const {
    return ending_.ending == EndingKind::kMalformed;
  }

  // The first few requests that got no reply, each as "METHOD PATH: why".
  [[nodiscard]] const std::set<std::string>& failed_requests() const { return failed_requests_; }

 private:
  void ServeModelCall(const AgentProgramCall& call, const ProgramModelRequest& request);
  void AnswerFromRecord(const AgentProgramCall& call, const ProgramModelRequest& request,
                        const ModelReply& reply);
  [[nodiscard]] int CountedStep(const AgentProgramCall& call) const;
  void CountTokens(const AgentProgramCall& call, const ProgramModelRequest& request);
  void Refuse(const AgentProgramCall& call, const ModelProtocol& protocol, int status,
              const std::string& message);
  void NoteFailedRequest(const AgentProgramCall& call, const std::string& cause);
  void Forward(const AgentProgramCall& call, const ProgramModelRequest& request);
  void CheckToolSupport(const AgentProgramCall& call, const ModelReply& reply);
  // From here on, a `Json& request` is in chat form.
  void NoteReply(const Json& request, const ModelReply& reply);
  void NoteFailure(const AgentProgramCall& call, const Json& request,
                   const OutgoingModelRequest& sent, const ModelExchange& failed);
  [[nodiscard]] bool StartsTaskConversation(const AgentProgramCall& call,
                                            const Json& request) const;
  [[nodiscard]] bool ContinuesConversation(const Json& request) const;
  [[nodiscard]] bool IsSideCall(const Json& request) const;
  RelayedRequest Summarize(const AgentProgramCall& call, const Json& request);

  ModelServer& server_;
  const AgentModelConfig& model_;
  RequestTranslator translator_;
  int max_steps_;
  std::vector<Digest> last_messages_;  // Of the last request that this object has recorded.
  // Of the last answered request: its first message, and all members besides the messages.
  std::optional<Digest> last_conversation_;
  std::optional<Digest> last_options_;
  // The first message of the last answered request that offered tools.
  std::optional<Digest> conversation_with_tools_;
  // What the latest request means for the rollout, if the program stops there.
  AgentEnding ending_;
  std::optional<std::string> error_;
  std::optional<Digest> failed_conversation_;  // Its first message, if `error_` broke it off.
  bool server_left_call_unparsed_ = false;
  bool server_drops_tools_ = false;
  std::set<std::string> failed_requests_;
};

}  // namespace dsec::runner
