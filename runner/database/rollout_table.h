// Adds rollouts to one job in the job database, and answers questions about all of them. The job
// loader, the job runner, the trainer API and `dsec check` use it. RolloutLog covers what happens
// within a single rollout.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runner/database/job_database.h"

namespace dsec::runner {

struct NewRollout {
  int64_t number = 0;  // From 1, without gaps.
  int64_t task = 0;
  int sample = 0;
  std::optional<std::string> completion;  // From a samples file.
  std::optional<std::string> key;         // From a trainer.
  std::string metadata;                   // From a trainer, as JSON.
  std::optional<std::string> group;       // From a trainer.
  std::optional<int64_t> parent;          // For a fork, the rollout whose steps it inherits.
  std::optional<int> fork_step;           // The last of those steps.
};

// A member that is not set matches every rollout.
struct RolloutFilter {
  std::optional<int64_t> task;
  std::optional<std::string> group;
  std::optional<std::string> status;
};

class RolloutTable {
 public:
  RolloutTable(Database& database, const Job& job) : database_(database), job_(job.key) {}

  // For a fork, it also copies the inherited steps, so call it within a transaction.
  void Add(const NewRollout& rollout);
  // These two give a result to a rollout that will never run, while its job is loading.
  void MarkFailed(int64_t rollout, double reward, const std::string& detail);
  void MarkError(int64_t rollout, const std::string& error);
  // Sets the reward of every rollout that MarkFailed was called for.
  void SetRewardOfMarkedFailures(double reward);

  int64_t Count();
  bool Contains(int64_t rollout) { return rollout >= 1 && rollout <= Count(); }
  // Fills in only `number`, `task`, `sample`, `parent` and `fork_step`.
  std::optional<NewRollout> FindByKey(const std::string& key);

  // The completion of a task's sample: as it was given, or once the agent has ended, as it was
  // graded. A rollout that stands for a missing sample has none.
  std::optional<std::string> CompletionOf(int64_t task, int sample);

  // The lists are in rollout order.
  std::vector<int64_t> Matching(const RolloutFilter& filter, int64_t after, int limit);
  std::vector<int64_t> Pending();
  std::vector<int64_t> PendingIn(const std::string& env);
  // The pending rollouts whose agent has not finished.
  std::vector<int64_t> WithUnfinishedAgent();
  // Leaves out rollouts without an attempt: their error is a missing sample, or was copied by a
  // regrade.
  std::vector<int64_t> WithRetryableError();

  std::vector<SandboxId> SandboxesOfUnfinishedAgents();
  bool HasCheckpoint();
  bool HasModelReply();
  // What the recorded replies have cost.
  double TotalCost();

 private:
  Database& database_;
  int64_t job_;
};

}  // namespace dsec::runner
