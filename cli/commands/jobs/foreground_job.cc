#include "cli/commands/jobs/foreground_job.h"

#include <unistd.h>

#include <fmt/format.h>

#include "base/logging/log_file.h"
#include "base/process/child_process.h"
#include "cli/client/connect.h"
#include "cli/commands/logs.h"
#include "cli/output/attention_output.h"
#include "cli/output/job_output.h"
#include "cli/output/progress_display.h"
#include "cli/output/terminal.h"
#include "cluster/scaling/private_cluster.h"
#include "runner/trainer/trainer_server.h"

namespace dsec::cli {
namespace {

// The results of a larger job are grouped, and not listed.
constexpr int64_t kMostRolloutsListed = 24;

// Runs the job's rollouts on a private cluster. Images are not built on that
// cluster, but on the usual node.
void RunOnPrivateCluster(const runner::JobRunContext& run_context, const runner::OwnedJob& owned,
                         const cluster::ScalingSettings& settings, RequestThreads& threads) {
  const Home home = Home::FromEnvironment();
  const cluster::PrivateCluster cluster(home, home.cluster(owned.job.id.text),
                                        home.job_logs(owned.job.id.text), settings,
                                        run_context.observer.notify);
  const Client client(threads.AddTo(cluster.client()));
  runner::RunJob({run_context.jobs, run_context.manifest, client, run_context.environments,
                  run_context.observer, run_context.trainer_server},
                 owned);
}

// Must be called from the catch block of the exception that stopped the job.
void LogWhyJobStopped(const runner::JobSummary& summary) {
  const std::string state =
      fmt::format("job {} is {} with {} left", summary.job.text, NameOf(summary.state),
                  CountWithNoun(summary.pending, "rollout"));
  try {
    throw;
  } catch (const std::exception& failure) {
    LogError(state + ": " + failure.what());
  } catch (...) {
    LogInfo(state);
  }
}

int ApplyGate(const runner::Manifest& manifest, const runner::JobSummary& summary) {
  const runner::GateThresholds& gate = manifest.gate;
  if (const int64_t unscored_errors = summary.errors - summary.given_up;
      unscored_errors > gate.max_errors) {
    PrintMessage(fmt::format("error: {} could not be scored, and gate.max_errors is {}",
                             CountWithNoun(unscored_errors, "rollout"), gate.max_errors));
    PrintMessage(fmt::format("hint: once the cause is fixed, run: dsec resume {} --retry errors",
                             summary.job.text));
    return kExitUnfinished;
  }
  if (gate.max_flagged && summary.flagged > *gate.max_flagged) {
    PrintMessage(fmt::format("gate failed: {} flagged, and gate.max_flagged is {}",
                             CountWithNoun(summary.flagged, "rollout"), *gate.max_flagged));
    return kExitGateFailed;
  }
  // For the gate, an error counts as the lowest reward. The 1e-9 allows for floating-point
  // rounding.
  const double reward =
      (summary.mean_reward.value_or(0) * summary.coverage) +
      (manifest.tasks.common.phase.verifier.lowest_reward * (1 - summary.coverage));
  if (!gate.min_reward || reward >= *gate.min_reward - 1e-9) return kExitDone;
  PrintMessage(fmt::format("gate failed: the reward is {}, and gate.min_reward is {}",
                           FormatReward(reward), *gate.min_reward));
  return kExitGateFailed;
}

}  // namespace

void CheckListenMatchesAgent(const runner::Manifest& manifest,
                             const ForegroundJobOptions& options) {
  const bool is_external = manifest.agent->traits().trainer.has_value();
  if (is_external != options.listen.address.empty()) return;
  throw Error(Code::kInvalid,
              is_external ? "a trainer drives this job, so it needs --listen"
                          : "--listen applies only to the agent 'external'",
              is_external ? "add: --listen 127.0.0.1:8700" : "add: --set agent.kind=external");
}

int RunJobInForeground(
    runner::JobDatabase& jobs, const runner::Manifest& manifest,
    const ForegroundJobOptions& options,
    const std::function<runner::OwnedJob(const runner::JobRunContext&)>& open_job) {
  const bool json = options.json;
  LogFile log;
  std::optional<runner::TrainerServer> trainer_server;
  if (!options.listen.address.empty())
    trainer_server.emplace(options.listen.Resolve(), TokenFromEnvironment());
  cluster::ScalingSettings cluster =
      cluster::ScalingSettings::Of(manifest.document.Find("cluster"));
  if (cluster.program.empty()) cluster.program = OwnExecutablePath();
  ProgressDisplay progress;
  const Notify notify = [&](const std::string& message) {
    LogNotice(message);
    progress.Notify(message);
  };
  RequestThreads request_threads;
  const Client client = ConnectForJob(request_threads);
  envspec::EnvironmentResolver environments(
      Home::FromEnvironment(), client, notify,
      std::bind_front(&ProgressDisplay::UpdateBuildSteps, &progress));
  const runner::JobRunContext run_context{
      jobs,
      manifest,
      client,
      environments,
      {notify, std::bind_front(&ProgressDisplay::CountFinishedRollout, &progress)},
      trainer_server ? &*trainer_server : nullptr};
  const runner::OwnedJob owned = open_job(run_context);
  const runner::Job& job = owned.job;
  // The log cannot be opened earlier: only now is the job's id known, and this process its only
  // writer.
  log.Open(RunnerLogFile(Home::FromEnvironment(), job.id.text));
  const runner::JobSummary at_start = runner::Summarize(jobs, job);
  LogInfo(fmt::format("job {} runs with {} left: dsec {}, process {} on {}", job.id.text,
                      CountWithNoun(at_start.pending, "rollout"), DSEC_VERSION, getpid(),
                      HostName()));
  progress.Begin(at_start);
  try {
    if (cluster.engine == cluster::NodeProviderKind::kNone) {
      runner::RunJob(run_context, owned);
    } else {
      RunOnPrivateCluster(run_context, owned, cluster, request_threads);
    }
  } catch (...) {
    progress.End();
    runner::JobSummary summary = runner::Summarize(jobs, job);
    if (summary.state == runner::JobState::kRunning) summary.state = runner::JobState::kInterrupted;
    LogWhyJobStopped(summary);
    PrintMessage(fmt::format("job {} is {} with {} left; continue it with: dsec resume {}{}",
                             job.id.text, NameOf(summary.state),
                             CountWithNoun(summary.pending, "rollout"), job.id.text,
                             trainer_server ? " --listen " + options.listen.address : ""));
    if (json) PrintJson(summary);
    throw;
  }
  progress.End();

  const runner::JobSummary summary = runner::Summarize(jobs, job);
  LogInfo(fmt::format("job {} has finished: {} passed, {} failed, {}", job.id.text, summary.passed,
                      summary.failed, CountWithNoun(summary.errors, "error")));
  if (json) {
    PrintJson(summary);
  } else if (summary.rollouts <= kMostRolloutsListed) {
    PrintAllResults(jobs.database(), job);
    Print("");
    PrintSummary(summary);
  } else {
    PrintSummary(summary);
    PrintWhatNeedsAttention(jobs.database(), job, summary);
  }
  return ApplyGate(manifest, summary);
}

int ContinueJobInForeground(runner::JobDatabase& jobs, const runner::Job& job, bool json) {
  const runner::Manifest manifest = runner::ParseManifest(job.manifest);
  return RunJobInForeground(jobs, manifest, {.json = json},
                            [&](const runner::JobRunContext& /*unused*/) {
                              runner::OwnedJob owned = jobs.TakeOwnership(job);
                              runner::CheckHostCanRun(jobs, &job, manifest);
                              return owned;
                            });
}

}  // namespace dsec::cli
