// Reads a job's results and summary from the database, even while the job is running. The CLI's
// output, the reports and the trainer API use it.

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/codec/json.h"
#include "runner/database/results/rollout_stats.h"
#include "runner/database/wait_reason_recorder.h"
#include "runner/outcome/outcome.h"

namespace dsec::runner {

struct RolloutResult {
  int64_t number = 0;
  std::string rollout;
  std::string task;
  int sample = 0;
  RolloutStatus status = RolloutStatus::kPending;
  std::optional<double> reward;
  std::optional<double> raw_reward;
  std::optional<EndingKind> ending;
  std::optional<Verdict> verdict;
  std::optional<std::string> error;
  std::string detail;
  int attempts = 0;
  int restores = 0;  // How many times the sandbox was lost and rebuilt.
  int replayed = 0;  // How many commands were run again to rebuild it.
  int steps = 0;
  std::optional<int64_t> prompt_tokens;
  std::optional<int64_t> completion_tokens;
  std::optional<int64_t> cached_tokens;
  std::optional<int64_t> reasoning_tokens;
  std::optional<double> cost;
  std::optional<double> seconds;
  std::optional<std::string> node;
  Digest image;
  std::optional<Digest> task_digest;
  std::optional<Digest> verify_digest;
  std::optional<std::string> key;     // Supplied by the trainer.
  RawJson metadata;                   // Supplied by the trainer.
  std::optional<std::string> group;   // Supplied by the trainer.
  std::optional<std::string> parent;  // For a fork, the rollout whose steps it inherited.
  std::optional<int> fork_step;       // The last of those steps.
  std::vector<Finding> findings;
  std::map<std::string, double> rewards;  // The members of its reward.json.
  AgentLabel agent;

  static void Fields(auto& self, auto&& field) {
    field("rollout", self.rollout);
    field("task", self.task);
    field("sample", self.sample);
    field("status", self.status);
    field("reward", self.reward);
    field("raw_reward", self.raw_reward);
    field("ending", self.ending);
    field("verdict", self.verdict);
    field("error", self.error);
    field("detail", self.detail);
    field("attempts", self.attempts);
    field("restores", self.restores);
    field("replayed", self.replayed);
    field("steps", self.steps);
    field("prompt_tokens", self.prompt_tokens);
    field("completion_tokens", self.completion_tokens);
    field("seconds", self.seconds);
    field("node", self.node);
    field("image", self.image);
    field("task_digest", self.task_digest);
    field("verify_digest", self.verify_digest);
    field("key", self.key);
    field("metadata", self.metadata);
    field("findings", self.findings);
    field("rewards", self.rewards);
    field("cached_tokens", self.cached_tokens);
    field("reasoning_tokens", self.reasoning_tokens);
    field("cost", self.cost);
    field("group", self.group);
    field("parent", self.parent);
    field("fork_step", self.fork_step);
    AgentLabel::Fields(self.agent, field);
  }
};

// Visits the results in rollout order, until `visit` returns false.
void ForEachResult(Database& database, const Job& job,
                   const std::function<bool(const RolloutResult&)>& visit);

RolloutResult ReadResult(Database& database, const Job& job, int64_t rollout);
// Returns the verifier's stdout followed by its stderr.
std::string ReadVerifierOutput(Database& database, const Job& job, int64_t rollout);

enum class JobState : uint8_t { kRunning, kInterrupted, kCancelled, kFinished };
constexpr auto Names(JobState /*unused*/) {
  return std::array{"running", "interrupted", "cancelled", "finished"};
}

struct JobActivity {
  bool has_runner = false;
  bool has_pending = false;  // Whether a rollout has no result yet.
};

JobState DeriveJobState(StoredJobState stored, JobActivity activity);

struct JobSummary : RolloutStats {
  JobId job;
  std::string name;
  JobState state = JobState::kFinished;
  double created = 0;
  int64_t given_up = 0;  // How many of the errors a trainer aborted or abandoned.
  int64_t flagged = 0;
  double coverage = 0;  // The fraction of rollouts that were graded.
  std::map<std::string, double> pass_at_k;
  std::map<std::string, std::optional<ConfidenceInterval>> pass_at_k_intervals;
  std::optional<int64_t> prompt_tokens;
  std::optional<int64_t> completion_tokens;
  std::optional<int64_t> cached_tokens;
  std::optional<int64_t> reasoning_tokens;
  std::optional<double> cost;
  double seconds = 0;
  std::string audit_head;
  std::vector<std::string> warnings;
  std::optional<double> mean_reward_with_errors;  // Each error counts as 0.
  std::map<std::string, double> mean_rewards;     // The mean of each named reward, where present.
  // The number of rollouts with each ending other than `done`, and the number of failed rollouts
  // with each verdict.
  std::map<std::string, int64_t> endings;
  std::map<std::string, int64_t> verdicts;
  std::map<std::string, int64_t> graders;  // The number of rollouts with each TestProtectionLevel.
  int64_t missing_samples = 0;  // Tasks that failed because the samples file has no row for them.
  std::vector<WaitReasonCount> waiting;
  AgentLabel agent;
  std::optional<JobGroupId> job_group;
  std::map<std::string, std::string> matrix;

  static void Fields(auto& self, auto&& field) {
    field("job", self.job);
    field("name", self.name);
    field("state", self.state);
    field("created", self.created);
    RolloutStats::Fields(self, field);
    field("given_up", self.given_up);
    field("flagged", self.flagged);
    field("coverage", self.coverage);
    field("pass_at_k", self.pass_at_k);
    field("pass_at_k_intervals", self.pass_at_k_intervals);
    field("prompt_tokens", self.prompt_tokens);
    field("completion_tokens", self.completion_tokens);
    field("seconds", self.seconds);
    field("audit_head", self.audit_head);
    field("warnings", self.warnings);
    field("mean_reward_with_errors", self.mean_reward_with_errors);
    field("mean_rewards", self.mean_rewards);
    field("endings", self.endings);
    field("verdicts", self.verdicts);
    field("graders", self.graders);
    field("missing_samples", self.missing_samples);
    field("waiting", self.waiting);
    field("cached_tokens", self.cached_tokens);
    field("reasoning_tokens", self.reasoning_tokens);
    field("cost", self.cost);
    AgentLabel::Fields(self.agent, field);
    field("job_group", self.job_group);
    field("matrix", self.matrix);
  }
};

JobSummary Summarize(JobDatabase& jobs, const Job& job);

}  // namespace dsec::runner
