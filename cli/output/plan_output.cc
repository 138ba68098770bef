#include "cli/output/plan_output.h"

#include <algorithm>
#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/output/terminal.h"

namespace dsec::cli {

void PrintJobPlan(const runner::JobPlan& plan) {
  constexpr size_t kMostEnvironments = 5;
  Print(
      fmt::format("{}: {} of {}, by the agent '{}'", plan.name,
                  plan.rollouts ? CountWithNoun(*plan.rollouts, "rollout") : "a trainer's rollouts",
                  CountWithNoun(plan.tasks, "task"), plan.agent));

  const size_t shown = std::min(plan.environments.size(), kMostEnvironments);
  for (const runner::PlannedEnvironment& each : std::span(plan.environments).first(shown)) {
    Print(fmt::format("\nenvironment {}, for {}", each.env, CountWithNoun(each.tasks, "task")));
    if (each.error) Print("  cannot run: " + *each.error);
    if (each.image) Print("  in the store: " + each.image->text);
    for (const runner::PlannedLayer& layer : each.layers) {
      Print(fmt::format("  {}: {}", layer.name, fmt::join(layer.steps, "\n    then ")));
    }
  }
  if (shown < plan.environments.size()) {
    Print(fmt::format("\nand {} more; --json lists them", plan.environments.size() - shown));
  }

  if (!plan.task.empty()) Print(fmt::format("\ntask {}", plan.task));
  for (const runner::RenderedManifestKey& rendered : plan.rendered) {
    const std::string_view text = rendered.text;
    const std::string_view lines = text.substr(0, text.find_last_not_of('\n') + 1);
    Print(fmt::format("  {}\n    | {}", rendered.key, Replace(lines, "\n", "\n    | ")));
  }

  Print(fmt::format("\n{} of {} can run", plan.runnable_tasks, CountWithNoun(plan.tasks, "task")));
  for (const runner::RefusedTasks& refused : plan.refusals) {
    Print(fmt::format("{:>7}  {}\n         such as {}", refused.tasks, refused.reason,
                      refused.example));
  }
}

}  // namespace dsec::cli
