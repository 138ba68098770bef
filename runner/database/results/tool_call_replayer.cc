#include "runner/database/results/tool_call_replayer.h"

#include <nlohmann/json.hpp>

namespace dsec::runner {
namespace {

ToolSettings ToolSettingsOf(const Manifest& manifest, const TaskRowAndSample& row) {
  ToolSettings settings = manifest.agent->traits().tools.value();
  if (!manifest.tasks.has_tasks_with_own_settings()) return settings;
  // A task that cannot be made has run nothing.
  Succeeds([&] { settings = settings.With(manifest.tasks.TaskOf(*row.fields).mcp_servers); });
  return settings;
}

}  // namespace

ToolCallReplayer::ToolCallReplayer(RolloutLog& log, const Manifest& manifest)
    : agent_(manifest.agent->traits()),
      row_(agent_.tools->has_templates() || manifest.tasks.has_tasks_with_own_settings()
               ? log.ReadTaskRow(manifest)
               : TaskRowAndSample{std::make_shared<const Json>()}),
      settings_(ToolSettingsOf(manifest, row_)),
      tools_(settings_) {
  std::deque<LoggedCommand> commands = log.CommandsOfStep(0);
  std::vector<LoggedCommand> taken;
  // It fails for a rollout whose tools are not set up yet, or could not be.
  Succeeds([&] { first_images_ = tools_.SetUp(ContextReading(commands, taken)); });
}

ToolContext ToolCallReplayer::ContextReading(std::deque<LoggedCommand>& commands,
                                             std::vector<LoggedCommand>& taken) const {
  const auto read = [&](const Command& asked, const CommandLimits&) -> std::optional<ExecResult> {
    // The commands differ if a regrade's manifest has other tools than the agent had.
    if (commands.empty() || commands.front().command.argv != asked.argv ||
        commands.front().command.script != asked.script) {
      return std::nullopt;
    }
    taken.push_back(std::move(commands.front()));
    commands.pop_front();
    return taken.back().result;
  };
  return {.bindings = row_.bindings(), .runner = read};
}

std::vector<RecordedToolCall> ToolCallReplayer::Calls(const ModelReply& reply,
                                                      std::deque<LoggedCommand>& commands) const {
  const ToolSet& tools = agent_.trainer && reply.is_plain_command() ? BashOnlyToolSet() : tools_;
  std::vector<RecordedToolCall> calls;
  for (const ToolCall& call : reply.tool_calls) {
    RecordedToolCall& recorded = calls.emplace_back(RecordedToolCall{.call = call});
    recorded.result = tools.Call(call, ContextReading(commands, recorded.commands));
    if (!recorded.result) break;
  }
  return calls;
}

}  // namespace dsec::runner
