// Works out what a rollout's tool calls returned, by calling the tools again with the commands that
// are in the log. It touches no sandbox. Transcripts and the trainer API use it.

#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runner/database/rollout_log.h"

namespace dsec::runner {

struct RecordedToolCall {
  ToolCall call;
  std::vector<LoggedCommand> commands;
  // Empty if the call is still running, or the rollout ended before the call did.
  std::optional<ToolResult> result;
};

class ToolCallReplayer {
 public:
  // The manifest's agent must have tools.
  ToolCallReplayer(RolloutLog& log, const Manifest& manifest);

  // As in ToolSet. They include an MCP server's tools once the server has listed them.
  [[nodiscard]] std::string Definitions() const { return tools_.Definitions(); }
  // The screenshot that came with the prompt, if any.
  [[nodiscard]] const std::vector<ModelInputPicture>& first_images() const { return first_images_; }

  // Returns the calls of `reply`, up to the first that has no result. Each call takes its commands
  // from the front of `commands`, which are those of the reply's step.
  [[nodiscard]] std::vector<RecordedToolCall> Calls(const ModelReply& reply,
                                                    std::deque<LoggedCommand>& commands) const;

 private:
  [[nodiscard]] ToolContext ContextReading(std::deque<LoggedCommand>& commands,
                                           std::vector<LoggedCommand>& taken) const;

  const AgentTraits& agent_;
  TaskRowAndSample row_;
  ToolSettings settings_;
  ToolSet tools_;
  std::vector<ModelInputPicture> first_images_;
};

}  // namespace dsec::runner
