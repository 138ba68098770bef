#include "runner/rollout/rollout.h"

#include "base/backoff.h"
#include "runner/rollout/trajectory.h"

namespace dsec {
namespace {

// In a row, with no step gained between them.
constexpr int kMostFailedAttempts = 8;

Work Act(const RolloutSetting& setting, RolloutLog& log, const Assignment& assignment,
         AgentSandbox& sandbox) {
  if (std::optional<Work> work = log.ReadWork()) {
    log.BeginAttempt();
    return std::move(*work);
  }
  if (!sandbox.Reattach()) log.BeginAttempt();
  Work work = Trajectory(assignment, log, sandbox).Play(setting.agent);
  log.SaveWork(work);
  return work;
}

void Attempt(const RolloutSetting& setting, RolloutLog& log, const Assignment& assignment) {
  AgentSandbox sandbox(setting.sandboxes, setting.job, log, assignment, setting.agent);
  try {
    Work work = Act(setting, log, assignment, sandbox);
    std::optional<SandboxId> live;
    FiberGroup closing;
    if (work.files && assignment.manifest->verifier.isolation == Isolation::kShared) {
      live = sandbox.CaughtUp(log.CountCommands()).id();
    } else {
      closing.Spawn([&] { sandbox.Close(); });  // Its changes are saved, so grading need not wait.
    }
    log.Finish(setting.grader.Judge(assignment, std::move(work), live));
    closing.Join();
    sandbox.Close();
  } catch (const Halt&) {
    throw;
  } catch (const std::exception&) {
    sandbox.Discard();
    throw;
  }
}

}  // namespace

void CompleteRollout(const RolloutSetting& setting, int64_t rollout) {
  RolloutLog log(setting.database, setting.job, rollout);
  Assignment assignment;
  try {
    setting.preparation.Require(log.ReadEnvironmentKey());
    assignment = log.ReadAssignment(setting.manifest);
  } catch (const Error& error) {
    log.BeginAttempt();
    log.Fail(error.message());
    return;
  }
  if (!setting.agent.is_oracle()) assignment.layers.solution.reset();
  Backoff backoff(50ms, 2s);
  int64_t progress = -1;
  for (int failures = 0;; backoff.Sleep()) {
    try {
      Attempt(setting, log, assignment);
      return;
    } catch (const Halt&) {
      throw;
    } catch (const Error& error) {
      log.FailAttempt(error.message());
      const int64_t before = std::exchange(progress, log.Progress());
      failures = progress > before ? 1 : failures + 1;
      if (failures < kMostFailedAttempts && dynamic_cast<const Unscorable*>(&error) == nullptr) {
        continue;
      }
      log.Fail(error.message());
      return;
    }
  }
}

}  // namespace dsec
