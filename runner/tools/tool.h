// A tool that a model can call. Each kind of tool has a file in this folder, and ToolSet holds the
// tools of one rollout.
//
// A tool acts only by running commands, and its result depends only on their results. Commands are
// recorded and replayed, so a tool needs no recovery code. For the same reason its results are not
// stored: a transcript gets them by calling the tool again with the recorded commands.

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runner/model/model_reply.h"
#include "runner/templates/template.h"
#include "sdk/api/command.h"

namespace dsec::runner {

// The shell that an agent's steps share.
inline constexpr const char* kAgentSession = "agent";

struct ModelInputPicture {
  std::string media_type;
  std::string bytes;

  [[nodiscard]] std::string DataUrl() const {
    return "data:" + media_type + ";base64," + EncodeBase64(bytes);
  }

  static void Fields(auto& self, auto&& field) {
    field("media_type", self.media_type);
    field("data", Base64Field{self.bytes});
  }
};

// What the model is shown of a call.
struct ToolResult {
  std::string text;
  bool is_error = false;
  std::vector<ModelInputPicture> images;

  static ToolResult Failure(const std::string& problem) { return {"error: " + problem, true}; }
};

// For one command, these replace agent.step_timeout and agent.max_output.
struct CommandLimits {
  std::optional<Duration> timeout;
  std::optional<Bytes> max_output;
};

// Runs a command in the agent's sandbox. Returns nothing once the rollout has ended.
using CommandRunner = std::function<std::optional<ExecResult>(Command, const CommandLimits&)>;

// Leaves a tool when its rollout has ended. ToolSet catches it.
struct ToolCallAborted {};

// The model called a tool wrongly. The message is meant for the model.
class InvalidToolCall : public Error {
 public:
  explicit InvalidToolCall(std::string message) : Error(Code::kInvalid, std::move(message)) {}
};

// A tool's view of its rollout.
struct ToolContext {
  TemplateBindings bindings;
  CommandRunner runner;

  // NOLINTNEXTLINE(modernize-use-nodiscard): a command may be run only for its effect.
  ExecResult Run(Command command, const CommandLimits& limits = {}) const {
    std::optional<ExecResult> result = runner(std::move(command), limits);
    if (!result) throw ToolCallAborted();
    return std::move(*result);
  }
};

struct Tool {
  std::string name;
  std::string description;
  std::string parameters;  // A JSON Schema.
  // May throw InvalidToolCall.
  std::function<ToolResult(const ToolCall&, const ToolContext&)> call;
};

}  // namespace dsec::runner
