// Turns a request of the agent's program into one for the job's model server, for ModelRelay. The
// request passes through if both speak the same API, and is translated otherwise.

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "runner/agents/agent_traits.h"

namespace dsec::runner {

struct ProgramModelRequest {
  const ModelProtocol& protocol;  // The program's.
  Json body;
  Json chat;  // The same in chat form.

  // Throws kInvalid if `text` is not a request of that API.
  static ProgramModelRequest Parse(const ModelProtocol& protocol, std::string_view text);
};

struct ModelServerRequest {
  const ModelProtocol& protocol;  // The server's.
  std::string body;
  bool passes_through = false;  // Whether the program can be given the server's response as it is.
};

// There is one for each rollout.
class RequestTranslator {
 public:
  // Returns the reply of a step, counted from 1, or nothing if there is no such step yet.
  using ReplyOfStep = std::function<std::optional<ModelReply>(int)>;

  explicit RequestTranslator(const AgentModelConfig& model) : model_(model) {}

  // Throws kInvalid if the request cannot be translated.
  ModelServerRequest Translate(const ProgramModelRequest& request,
                               const ReplyOfStep& reply_of_step);

 private:
  void ReadNewTurns(const ReplyOfStep& reply_of_step);
  void RestoreDroppedSignatures(Json& messages, const ReplyOfStep& reply_of_step);
  void RestoreProviderState(Json& messages, const ReplyOfStep& reply_of_step);

  const AgentModelConfig& model_;
  int known_steps_ = 0;
  // The model's earlier turns that have reasoning or signatures, in chat form.
  std::map<Digest, std::string> turns_;
};

}  // namespace dsec::runner
