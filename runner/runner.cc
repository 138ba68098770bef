#include "runner/runner.h"

#include "base/child.h"
#include "runner/rollout/agent_sandbox.h"
#include "runner/rollout/rollout.h"

namespace dsec {
namespace {

// Those whose agents are under way. Any other that a dead runner left is of no use.
std::set<SandboxId> SandboxesInUse(Database& database, const Job& job) {
  std::set<SandboxId> in_use;
  Rows rows = database.Query(
      "SELECT sandbox FROM attempts JOIN rollouts USING (job, rollout) WHERE job = ? AND status = "
      "'pending' "
      "AND ending IS NULL AND sandbox IS NOT NULL AND attempts.error IS NULL",
      job.key);
  for (SandboxId id; rows.Next(); in_use.insert(id)) rows.Into(id);
  return in_use;
}

std::optional<int64_t> NextPending(Database& database, const Job& job, int64_t after) {
  return database.Value<int64_t>(
      "SELECT rollout FROM rollouts WHERE job = ? AND rollout > ? AND status = 'pending' ORDER BY "
      "rollout",
      job.key, after);
}

void CompletePending(const RolloutSetting& setting, int concurrency, const JobObserver& observer) {
  FiberGroup running;
  for (std::optional<int64_t> next = 0;
       (next = NextPending(setting.database, setting.job, *next));) {
    running.Join(concurrency - 1);
    running.Spawn([&, rollout = *next] {
      CompleteRollout(setting, rollout);
      observer.finished(ReadResult(setting.database, setting.job, rollout));
    });
  }
  running.Join();
}

// Keeps the job's clock, and returns when the job is cancelled.
void Supervise(Jobs& jobs, const Job& job) {
  Deadline counted = Clock::now();
  const auto count = [&] {
    jobs.AddTime(job, Clock::now() - std::exchange(counted, Clock::now()));
  };
  const Defer last([&] { BestEffort(count); });
  while (jobs.PhaseOf(job) != Phase::kCancelled) {
    SleepFor(100ms);
    if (Clock::now() > counted + 2s) count();
  }
}

// Also finds what a killed runner had no time to stop or release.
void CleanUp(Jobs& jobs, const Job& job, const Client& client) {
  StopSandboxesOf(client, job);
  if (!jobs.database().Value<int>("SELECT 1 FROM rollouts WHERE job = ? AND checkpoint IS NOT NULL",
                                  job.key)) {
    client.Release(CheckpointsOf(job));
  }
}

}  // namespace

void StartAgent(Jobs& jobs, const Job* job, const Manifest& manifest, const Notify& notify) {
  const auto exists = [&](const char* query) {
    return job != nullptr && jobs.database().Value<int>(query, job->key);
  };
  if (job != nullptr &&
      !exists("SELECT 1 FROM rollouts WHERE job = ? AND status = 'pending' AND ending IS NULL")) {
    return;
  }
  manifest.agent->Start(
      {.model_has_answered = exists("SELECT 1 FROM steps WHERE job = ? AND reply IS NOT NULL"),
       .notify = notify});
}

void RunJob(Jobs& jobs, const OwnedJob& owned, const Manifest& manifest, const Client& client,
            const JobObserver& observer) {
  const Job& job = owned.job;
  if (!NextPending(jobs.database(), job, 0)) return;
  RaiseOpenFileLimit();
  jobs.SetPhase(job, Phase::kOpen);
  const int cores = client.Node().cores;
  StopSandboxesOf(client, job, SandboxesInUse(jobs.database(), job));

  Sandboxes sandboxes(client, jobs, job, manifest, observer.notify);
  Grader grader(manifest, sandboxes, cores);
  const RolloutSetting setting{job, manifest, *manifest.agent, jobs.database(), sandboxes, grader};
  bool finished = false;
  FiberGroup fibers;
  fibers.Spawn([&] {
    Supervise(jobs, job);
    fibers.Cancel();
  });
  fibers.Spawn([&] {
    CompletePending(setting,
                    manifest.concurrency.value_or(manifest.agent->DefaultConcurrency(cores)),
                    observer);
    finished = true;
    fibers.Cancel();
  });
  fibers.Join();
  if (!finished) throw Cancelled();
  BestEffort([&] { CleanUp(jobs, job, client); });
}

// Not those that never had an attempt, for lack of a sample; and a regrade never runs the agent.
void RetryErrors(Jobs& jobs, const OwnedJob& owned, const Manifest& manifest) {
  Database& database = jobs.database();
  for (std::optional<int64_t> next = 0;
       (next = database.Value<int64_t>(
            "SELECT rollout FROM rollouts r WHERE job = ?1 AND rollout > ?2 AND status = 'error' "
            "AND EXISTS (SELECT 1 FROM attempts WHERE job = ?1 AND rollout = r.rollout) ORDER BY "
            "rollout",
            owned.job.key, *next));) {
    RolloutLog log(database, owned.job, *next);
    if (manifest.agent->is_program()) log.ForgetSteps();
    log.Retry();
  }
}

void CancelJob(Jobs& jobs, const Job& job, const Client& client) {
  // Said again while waiting, in case a runner that was just starting reopened the job.
  for (jobs.SetPhase(job, Phase::kCancelled); jobs.IsOwned(job); SleepFor(20ms)) {
    jobs.SetPhase(job, Phase::kCancelled);
  }
  const OwnedJob owned = jobs.Own(job);
  StopSandboxesOf(client, job);
}

void RemoveJob(Jobs& jobs, const Job& job, const Client& client) {
  const OwnedJob owned = jobs.Own(job);
  StopSandboxesOf(client, job);
  // Hidden first: a job must never be seen without its layers.
  jobs.SetPhase(job, Phase::kRemoving);
  client.Release(jobs.SharesLayers(job) ? CheckpointsOf(job) : job.holder());
  jobs.Remove(owned);
}

}  // namespace dsec
