#include "cli/drive.h"

#include <fmt/format.h>

#include "cli/command_line.h"
#include "cli/job_output.h"
#include "cli/local.h"
#include "cli/progress.h"
#include "cli/terminal.h"

namespace dsec {
namespace {

int ApplyGate(const Gate& gate, const Summary& summary) {
  if (summary.errors > gate.max_errors) {
    Say(fmt::format("error: {} could not be scored, and gate.max_errors is {}",
                    Count(summary.errors, "rollout"), gate.max_errors));
    Say(fmt::format("hint: once the cause is mended, run: dsec resume {} --retry errors",
                    summary.job.text));
    return kExitUnfinished;
  }
  if (gate.max_flagged && summary.flagged > *gate.max_flagged) {
    Say(fmt::format("gate failed: {} flagged, and gate.max_flagged is {}",
                    Count(summary.flagged, "rollout"), *gate.max_flagged));
    return kExitGateFailed;
  }
  // Here an error counts as 0. The margin is for sums such as 0.1 + 0.7.
  const double reward = summary.mean_reward.value_or(0) * summary.coverage;
  if (!gate.min_reward || reward >= *gate.min_reward - 1e-9) return kExitDone;
  Say(fmt::format("gate failed: the reward is {}, and gate.min_reward is {}", FormatReward(reward),
                  *gate.min_reward));
  return kExitGateFailed;
}

}  // namespace

int Drive(Jobs& jobs, const Manifest& manifest, bool json,
          const std::function<OwnedJob(const Client&, const Notify&)>& obtain) {
  Progress progress;
  const JobObserver observer{
      .notify = [&](const std::string& message) { progress.Notify(message); },
      .finished = [&](const RolloutResult& result) { progress.Finished(result); }};
  const Client client = Connect();
  const OwnedJob owned = obtain(client, observer.notify);
  const Job& job = owned.job;
  progress.Begin(Summarize(jobs, job));
  try {
    RunJob(jobs, owned, manifest, client, observer);
  } catch (...) {
    progress.End();
    Summary summary = Summarize(jobs, job);
    if (summary.state == JobState::kRunning) summary.state = JobState::kInterrupted;
    Say(fmt::format("job {} is {} with {} left; continue it with: dsec resume {}", job.id.text,
                    NameOf(summary.state), Count(summary.pending, "rollout"), job.id.text));
    if (json) PrintJson(summary);
    throw;
  }
  progress.End();

  const Summary summary = Summarize(jobs, job);
  if (json) {
    PrintJson(summary);
  } else {
    PrintHighlights(jobs.database(), job, summary);
    PrintSummary(summary);
  }
  return ApplyGate(manifest.gate, summary);
}

}  // namespace dsec
