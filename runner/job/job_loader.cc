#include "runner/job/job_loader.h"

#include <tuple>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/database/background_wal_checkpointer.h"
#include "runner/agents/samples_agent.h"
#include "runner/database/audit_log.h"
#include "runner/database/rollout_log.h"
#include "runner/database/rollout_table.h"
#include "runner/job/job_control.h"
#include "runner/manifest/task_digests.h"
#include "runner/sandboxes/job_image_builder.h"

namespace dsec::runner {
namespace {

// A transaction that is committed and reopened at intervals, so that loading a large file neither
// locks out other jobs nor ignores Ctrl-C.
class BatchedTransaction {
 public:
  explicit BatchedTransaction(Database& database) : database_(database), bulk_(database) {}

  // Call this before writing. Until the first row comes, a data set may still be downloading.
  void Begin() {
    if (!open_) open_.emplace(database_);
  }

  void CommitIfDue() {
    if (Clock::now() < due_) return;
    Finish();
    SleepFor(1ms);
    open_.emplace(database_);
    due_ = After(kCommitInterval);
  }

  void Finish() {
    if (open_) open_->Commit();
    open_.reset();
  }

 private:
  static constexpr Duration kCommitInterval = 100ms;

  Database& database_;
  BackgroundWalCheckpointer bulk_;
  std::optional<Transaction> open_;
  Deadline due_ = After(kCommitInterval);
};

class JobRowLoader {
 public:
  JobRowLoader(Database& database, const Job& job, const Manifest& manifest)
      : task_table_(database, job),
        rollout_table_(database, job),
        manifest_(manifest),
        verify_digest_(VerifyDigest(manifest)),
        transaction_(database) {}

  void Load() {
    // A mistake in the program's spec must not wait for the first image, or fail each task in turn.
    if (const auto& program = manifest_.agent->traits().installed_program) {
      std::ignore = program->ReadSpec();
    }
    manifest_.tasks.ForEach([&](const std::string& id, const Row& row) { AddTask(id, row); });
    if (tasks_ == 0) {
      throw Error(Code::kInvalid, manifest_.tasks.name() + (manifest_.tasks.selection.is_subset()
                                                                ? ": none of its tasks is selected"
                                                                : ": there are no tasks in it"));
    }
    if (const std::optional<SampleFile>& samples = manifest_.agent->traits().samples) {
      if (manifest_.tasks.selection.is_subset())
        numbered_rows_ = manifest_.tasks.CountNumberedRows();
      samples->ForEach(manifest_.tasks.id, std::bind_front(&JobRowLoader::AddSample, this));
      if (rollouts_ == 0 && !manifest_.tasks.selection.is_subset()) {
        throw Error(Code::kInvalid, samples->file.name + ": there are no samples in it");
      }
      RecordMissingSamples(*samples);
    } else if (!manifest_.agent->traits().trainer) {
      for (int64_t task = 0; task < tasks_; ++task) {
        for (int sample = 0; sample < manifest_.samples; ++sample) {
          AddRollout(task, sample, std::nullopt);
        }
      }
    }
    transaction_.Finish();
  }

 private:
  void AddTask(const std::string& id, const Row& row) {
    const std::string env = manifest_.tasks.EnvironmentKey(row.fields);
    manifest_.Check(row.fields);
    CheckRolloutLimit((tasks_ + 1) * (manifest_.agent->traits().samples ? 1 : manifest_.samples));
    transaction_.Begin();
    task_table_.Add(tasks_++, id, row, env, TaskDigest(manifest_, row.fields), verify_digest_);
    transaction_.CommitIfDue();
  }

  void AddSample(const std::string& id, std::string completion) {
    const std::optional<int64_t> task = task_table_.NumberOf(id);
    // Samples that are numbered from 1 would otherwise be graded against the wrong rows.
    const bool is_past_last_row =
        numbered_rows_ && ParseNumber<int64_t>(id).value_or(INT64_MAX) >= *numbered_rows_;
    if (!task && manifest_.tasks.selection.is_subset() && !is_past_last_row) return;
    if (!task) {
      throw Error(Code::kInvalid,
                  fmt::format("there is no task '{}' in {}", id, manifest_.tasks.name()),
                  manifest_.tasks.may_number_rows ? "rows without ids are numbered from 0" : "");
    }
    samples_.resize(tasks_);
    AddRollout(*task, samples_[*task]++, std::move(completion));
  }

  void RecordMissingSamples(const SampleFile& samples) {
    samples_.resize(tasks_);
    for (int64_t task = 0; task < tasks_ && samples.missing != MissingSamplePolicy::kSkip; ++task) {
      if (samples_[task] > 0) continue;
      AddRollout(task, 0, std::nullopt);
      MarkSampleMissing(rollout_table_, rollouts_, manifest_);
    }
  }

  void AddRollout(int64_t task, int sample, std::optional<std::string> completion) {
    CheckRolloutLimit(++rollouts_);
    rollout_table_.Add({rollouts_, task, sample, std::move(completion)});
    transaction_.CommitIfDue();
  }

  TaskTable task_table_;
  RolloutTable rollout_table_;
  const Manifest& manifest_;
  std::optional<Digest> verify_digest_;
  BatchedTransaction transaction_;
  int64_t tasks_ = 0;
  int64_t rollouts_ = 0;
  std::optional<int64_t> numbered_rows_;
  std::vector<int> samples_;  // The number of samples so far, for each task.
};

OwnedJob FillOrRemoveJob(JobDatabase& jobs, OwnedJob owned, envspec::ImageStore& store,
                         const std::function<void(const Job&)>& fill) {
  try {
    fill(owned.job);
  } catch (...) {
    BestEffort("remove the job that failed to load", [&] {
      if (!jobs.SharesLayers(owned.job)) store.layers().Release(owned.job.holder());
      jobs.Remove(owned);
    });
    throw;
  }
  return owned;
}

// Runs `work` while the node starts, because a private node takes about as long to start as a small
// job takes to load. If the node fails to start, the next request reports why.
void WhileNodeStarts(const Client& client, const std::function<void()>& work) {
  FiberGroup starting;
  starting.Spawn([&] {
    const CancellationShield
        shield;  // Cancellation would kill a node that others may be waiting for.
    BestEffort("start the node", [&] { std::ignore = client.Node(); });
  });
  Yield();
  work();
  starting.Join();
}

// Updates the rollouts of a regrade whose agent never finished. A missing sample gets the new
// manifest's lowest reward. A user's agent program starts again, without its earlier steps.
void AdaptUnfinishedRollouts(Database& database, const Job& job, const Manifest& manifest) {
  RolloutTable rollouts(database, job);
  rollouts.SetRewardOfMarkedFailures(manifest.tasks.common.phase.verifier.lowest_reward);
  if (!manifest.agent->traits().program) return;
  for (const int64_t rollout : rollouts.WithUnfinishedAgent()) {
    RolloutLog(database, job, rollout).DeleteSteps();
  }
}

// An unknown user or a backend that this host lacks would otherwise fail every rollout in turn.
void CheckSandboxStarts(const Client& client, const Digest& image, Runtime runtime) {
  runtime.idle_timeout = 1min;
  try {
    client.Create({.image = image.text, .runtime = std::move(runtime)}).Stop();
  } catch (const Error& error) {
    if (IsRequestError(error.code()) || error.code() == Code::kUnsupported ||
        error.code() == Code::kDenied) {
      throw error.Within("cannot start a sandbox");
    }
  }
}

}  // namespace

void MarkSampleMissing(RolloutTable& rollouts, int64_t rollout, const Manifest& manifest) {
  constexpr const char* kCause = "there is no sample for this task";
  if (manifest.agent->traits().samples.value().missing == MissingSamplePolicy::kFail) {
    rollouts.MarkFailed(rollout, manifest.tasks.common.phase.verifier.lowest_reward, kCause);
  } else {
    rollouts.MarkError(rollout, kCause);
  }
}

void CheckRolloutLimit(int64_t rollouts) {
  constexpr int64_t kMaxRollouts = 10'000'000;
  if (rollouts > kMaxRollouts) {
    throw Error(Code::kTooLarge, fmt::format("a job has at most {} rollouts", kMaxRollouts));
  }
}

OwnedJob LoadJob(JobDatabase& jobs, const Manifest& manifest,
                 envspec::EnvironmentResolver& environments, const Client& client) {
  for (const OwnedJob& abandoned : jobs.Abandoned()) RemoveAbandonedJob(jobs, abandoned, client);
  return FillOrRemoveJob(
      jobs, jobs.Create(manifest.name, manifest.source), environments.store(), [&](const Job& job) {
        WhileNodeStarts(client, [&] { JobRowLoader(jobs.database(), job, manifest).Load(); });
        JobImageBuilder image_builder(jobs.database(), job, manifest, environments);
        if (!manifest.names_environment()) return;
        const std::vector<std::string> keys = TaskTable(jobs.database(), job).EnvironmentKeys();
        for (const std::string& key : keys) image_builder.Validate(key);
        // If there are several environments, each is built while rollouts of the others
        // run, and a failed build fails only its own tasks.
        if (keys.size() > 1) return;
        const Digest image = image_builder.EnsureBuilt(keys.front());
        // A test sandbox on this machine says nothing about the cluster.
        if (manifest.has_own_cluster()) return;
        const Task& common = manifest.tasks.common;
        CheckSandboxStarts(client, image, common.runtime);
        const Runtime& own = common.phase.verifier.runtime;
        if (own.network || own.user) CheckSandboxStarts(client, image, common.runtime.With(own));
      });
}

void LoadRows(Database& database, const Job& job, const Manifest& manifest) {
  JobRowLoader(database, job, manifest).Load();
}

OwnedJob LoadRegrade(JobDatabase& jobs, const Job& source, const Manifest& manifest,
                     envspec::EnvironmentResolver& environments,
                     RegradePendingRolloutPolicy unfinished) {
  Database& database = jobs.database();
  const bool has_pending = !RolloutTable(database, source).Pending().empty();
  if (jobs.IsOwned(source) && has_pending) {
    throw Error(Code::kConflict, fmt::format("job {} has not finished", source.id.text),
                "wait for it, or stop it with: dsec cancel");
  }
  if (unfinished == RegradePendingRolloutPolicy::kRefuse && has_pending) {
    throw Error(Code::kConflict, fmt::format("job {} has not finished", source.id.text),
                "finish it with: dsec resume; or add --unfinished to finish it in the new job");
  }
  manifest.tasks.common.phase.verifier.CheckHost();
  TaskTable tasks(database, source);
  for (int64_t number = 0, count = tasks.Count(); number < count; ++number) {
    const StoredTask task = tasks.Read(number);
    Within(fmt::format("task '{}'", task.id),
           [&] { manifest.Check(manifest.tasks.Decode(ParseJson(task.row))); });
  }
  return FillOrRemoveJob(jobs, jobs.Create(manifest.name, manifest.source, &source),
                         environments.store(), [&](const Job& job) {
                           jobs.CopyForRegrade(source, job);
                           AdaptUnfinishedRollouts(database, job, manifest);
                           JobImageBuilder image_builder(database, job, manifest, environments);
                           for (const std::string& key : tasks.EnvironmentKeys())
                             image_builder.RebuildTestLayers(key);
                         });
}

OwnedJob MarkJobOpen(JobDatabase& jobs, OwnedJob loaded) {
  Transaction transaction(jobs.database());
  AuditLog(jobs.database(), loaded.job.key).Begin();
  jobs.SetState(loaded.job, StoredJobState::kOpen);
  transaction.Commit();
  return loaded;
}

std::vector<Job> CreateJobGroup(JobDatabase& jobs,
                                const std::vector<MatrixCombination>& combinations,
                                envspec::EnvironmentResolver& environments, const Client& client) {
  std::vector<OwnedJob> loaded;
  try {
    for (const MatrixCombination& combination : combinations) {
      loaded.push_back(Within("with " + DescribeMatrixValues(combination.values), [&] {
        return LoadJob(jobs, combination.manifest, environments, client);
      }));
      loaded.back().job.matrix = combination.values;
    }
  } catch (const std::exception&) {
    for (const OwnedJob& owned : loaded) RemoveAbandonedJob(jobs, owned, client);
    throw;
  }
  const JobGroupId id = NewJobGroupId();
  std::vector<Job> group;
  Transaction transaction(jobs.database());
  for (OwnedJob& owned : loaded) {
    owned.job.group = id;
    jobs.SaveGroup(owned.job);
    AuditLog(jobs.database(), owned.job.key).Begin();
    jobs.SetState(owned.job, StoredJobState::kOpen);
    group.push_back(owned.job);
  }
  transaction.Commit();
  return group;
}

}  // namespace dsec::runner
