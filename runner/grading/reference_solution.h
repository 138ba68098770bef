// Applies a task's [solution] outside any rollout. The grader uses the result as a control: a
// grader that fails on the reference solution is broken, and its verdict on an agent means nothing.

#pragma once

#include <optional>

#include "runner/sandboxes/job_sandboxes.h"

namespace dsec::runner {

// Whether the task has a solution whose files the assignment has. It is false for a task with
// several phases, whose solutions must be run in order.
bool CanApplySolution(const RolloutAssignment& assignment);

// Runs the solution's commands in a sandbox that has its files, and returns its completion, which
// may be empty. If a command fails, that is logged and nothing is returned.
std::optional<std::string> RunSolution(const Sandbox& sandbox, const RolloutAssignment& assignment);

// Returns the output that the oracle would produce, with its changes held by `holder`. Returns
// nothing if the task has no solution that can be applied here, or if the solution's commands fail.
std::optional<AgentOutput> ApplyReferenceSolution(JobSandboxes& sandboxes,
                                                  const RolloutAssignment& assignment,
                                                  const Holder& holder);

}  // namespace dsec::runner
