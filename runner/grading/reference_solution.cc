#include "runner/grading/reference_solution.h"

#include <algorithm>
#include <tuple>

#include "base/log.h"

namespace dsec::runner {
namespace {

struct RenderedSolution {
  std::string completion;
  std::vector<Command> solving;
  std::vector<Command> submitting;  // They apply the completion, as [submit] says.
};

// Returns nothing if the task's row lacks a field that the solution needs.
std::optional<RenderedSolution> RenderSolution(const RolloutAssignment& assignment) {
  const Solution& solution = assignment.task->solution;
  const auto& submit = assignment.manifest->submit;
  RenderedSolution rendered;
  const bool row_has_solution = Succeeds([&] {
    const TemplateBindings bindings = assignment.bindings();
    if (solution.completion) rendered.completion = solution.completion->Render(bindings);
    rendered.solving = solution.Commands(bindings);
    if (submit && !Trim(rendered.completion).empty()) {
      rendered.submitting = submit->Commands(bindings, rendered.completion);
    }
  });
  if (!row_has_solution) return std::nullopt;
  return rendered;
}

// Returns the result of the first command that fails, if any does.
std::optional<ExecResult> RunUntilFailure(const Sandbox& sandbox, std::vector<Command> commands,
                                          const Task& task) {
  for (Command& command : commands) {
    command.timeout = task.solution.step_timeout.value_or(task.phase.limits.step_timeout);
    if (ExecResult result = sandbox.Exec(command); !result.ok()) return result;
  }
  return std::nullopt;
}

}  // namespace

bool CanApplySolution(const RolloutAssignment& assignment) {
  const Solution& solution = assignment.task->solution;
  return !solution.empty() && !assignment.has_several_phases() &&
         (!solution.copy || (assignment.layers.solution && assignment.has_solution_files));
}

std::optional<std::string> RunSolution(const Sandbox& sandbox,
                                       const RolloutAssignment& assignment) {
  std::optional<RenderedSolution> solution = RenderSolution(assignment);
  if (!solution) return std::nullopt;
  std::vector<Command> commands = std::move(solution->solving);
  std::ranges::move(solution->submitting, std::back_inserter(commands));
  for (Command& command : commands) command.user = assignment.task->runtime.user.value_or("");
  if (const auto failure = RunUntilFailure(sandbox, std::move(commands), *assignment.task)) {
    LogWarning("the reference solution failed in a control: " + failure->Describe());
    return std::nullopt;
  }
  return std::move(solution->completion);
}

std::optional<AgentOutput> ApplyReferenceSolution(JobSandboxes& sandboxes,
                                                  const RolloutAssignment& assignment,
                                                  const Holder& holder) {
  if (!CanApplySolution(assignment)) return std::nullopt;
  std::optional<RenderedSolution> solution = RenderSolution(assignment);
  if (!solution) return std::nullopt;
  auto& [completion, solving, submitting] = *solution;
  AgentOutput work;
  work.completion = std::move(completion);
  if (solving.empty() && submitting.empty()) {
    return Trim(work.completion).empty() ? std::nullopt : std::optional(std::move(work));
  }
  // The agent's own sandbox is still running, and the quota may have no room for a second one.
  if (assignment.task->phase.verifier.isolation == Isolation::kShared) return std::nullopt;

  try {
    const OwnedSandbox sandbox = sandboxes.ForAgent(assignment, std::nullopt);
    std::ignore = sandbox.TakeSnapshot({.kind = SnapshotKind::kBaseline, .holder = holder});

    if (const auto failure = RunUntilFailure(sandbox, std::move(solving), *assignment.task)) {
      LogWarning("the reference solution cannot serve as a control: " + failure->Describe());
      return std::nullopt;
    }
    if (const auto failure = RunUntilFailure(sandbox, std::move(submitting), *assignment.task)) {
      work.behavior.rejection = SubmitSettings::DescribeRejection(*failure);
      return work;
    }
    work.files = sandbox.TakeSnapshot({.holder = holder}).value_or(Snapshot());
    return work;
  } catch (const Error& error) {
    if (!IsCausedBySandbox(error)) throw;
    LogWarning("the reference solution cannot serve as a control: " + error.message());
    return std::nullopt;
  }
}

}  // namespace dsec::runner
