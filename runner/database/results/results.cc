#include "runner/database/results/results.h"

#include <algorithm>
#include <set>

#include "base/codec/json.h"
#include "runner/agents/external_agent.h"
#include "runner/database/audit_log.h"

namespace dsec::runner {
namespace {

// Estimates pass@k only if every graded task has at least k graded samples, because leaving out
// tasks would bias the estimate.
void EstimatePassAtK(std::vector<TaskStats> tasks, JobSummary& summary) {
  std::erase_if(tasks, [](const TaskStats& task) { return task.graded() == 0; });
  if (tasks.empty()) return;
  const int64_t fewest = std::ranges::min(tasks, {}, &TaskStats::graded).graded();
  for (const int64_t k :
       std::set<int64_t>{1, 2, 3, 4, 5, 8, 10, 16, 20, 32, 50, 64, 100, 128, 256, 1000, fewest}) {
    if (k > fewest) break;
    std::vector<TaskMean> chances;
    double sum = 0;
    for (const TaskStats& task : tasks) {
      chances.push_back({PassAtK(task.graded(), task.passed, k)});
      sum += chances.back().mean;
    }
    summary.pass_at_k[std::to_string(k)] = sum / static_cast<double>(tasks.size());
    summary.pass_at_k_intervals[std::to_string(k)] = RewardInterval(chances);
  }
}

void CountOutcomes(Database& database, const Job& job, JobSummary& summary) {
  Rows rows = database.Query(
      "SELECT status, ending, verdict, grader, count(*) FROM rollouts WHERE job = ? "
      "GROUP BY 1, 2, 3, 4",
      job.key);
  while (rows.Next()) {
    RolloutStatus status{};
    std::optional<std::string> ending;
    std::optional<std::string> verdict;
    std::optional<std::string> grader;
    int64_t count = 0;
    rows.Into(status, ending, verdict, grader, count);
    if (grader) summary.graders[*grader] += count;
    if (ending && ending != NameOf(EndingKind::kDone)) summary.endings[*ending] += count;
    if (status != RolloutStatus::kFailed) continue;
    if (verdict) summary.verdicts[*verdict] += count;
    if (!ending) summary.missing_samples += count;
  }
}

// A verifier may name its rewards after its tests, so only the most common names are averaged.
void AverageNamedRewards(Database& database, const Job& job, JobSummary& summary) {
  Rows rows = database.Query(
      "SELECT member.key, avg(member.value) FROM rollouts, json_each(rewards) member "
      "WHERE job = ? AND rewards IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 50",
      job.key);
  for (std::string name; rows.Next();) {
    double mean = 0;
    rows.Into(name, mean);
    summary.mean_rewards[name] = mean;
  }
}

JobSummary CountRollouts(Database& database, const Job& job) {
  std::vector<TaskStats> tasks;
  ForEachTaskStats(database, job,
                   [&](int64_t /*task*/, const TaskStats& stats) { tasks.push_back(stats); });
  JobSummary summary{RolloutStats::Of(tasks), job.id, job.name};
  summary.created = job.created;
  summary.agent = job.agent;
  summary.job_group = job.group;
  summary.matrix = job.matrix;
  if (summary.rollouts > 0) {
    summary.coverage = static_cast<double>(summary.passed + summary.failed) /
                       static_cast<double>(summary.rollouts);
  }
  if (const int64_t graded = summary.passed + summary.failed; graded + summary.errors > 0) {
    summary.mean_reward_with_errors = summary.mean_reward.value_or(0) *
                                      static_cast<double>(graded) /
                                      static_cast<double>(graded + summary.errors);
  }
  CountOutcomes(database, job, summary);
  AverageNamedRewards(database, job, summary);
  EstimatePassAtK(std::move(tasks), summary);
  Rows tokens = database.Query(
      R"sql(SELECT sum(prompt_tokens), sum(completion_tokens), sum(cached_tokens), sum(reasoning_tokens),
        sum(cost) FROM steps WHERE job = ?)sql",
      job.key);
  if (tokens.Next()) {
    tokens.Into(summary.prompt_tokens, summary.completion_tokens, summary.cached_tokens,
                summary.reasoning_tokens, summary.cost);
  }
  return summary;
}

constexpr size_t kResultsPerPage = 256;

std::vector<RolloutResult> ReadResultPage(Database& database, const Job& job, int64_t first,
                                          int64_t last) {
  Rows rows = database.Query(R"sql(
    SELECT r.rollout, t.id, r.sample, r.status, r.reward, r.raw_reward, r.ending, r.verdict, r.error, r.detail, i.digest,
      t.task_digest, t.verify_digest, r.key, r.metadata, r.group_name, r.parent, r.fork_step, coalesce(r.rewards, '{}'),
      (SELECT count(*) FROM attempts WHERE job = r.job AND rollout = r.rollout),
      (SELECT count(replayed) FROM attempts WHERE job = r.job AND rollout = r.rollout),
      (SELECT total(replayed) FROM attempts WHERE job = r.job AND rollout = r.rollout),
      (SELECT round(r.finished - min(started), 3) FROM attempts WHERE job = r.job AND rollout = r.rollout),
      (SELECT node FROM attempts WHERE job = r.job AND rollout = r.rollout AND node IS NOT NULL ORDER BY attempt DESC),
      (SELECT count(*) FROM steps WHERE job = r.job AND rollout = r.rollout),
      (SELECT sum(prompt_tokens) FROM steps WHERE job = r.job AND rollout = r.rollout),
      (SELECT sum(completion_tokens) FROM steps WHERE job = r.job AND rollout = r.rollout),
      (SELECT sum(cached_tokens) FROM steps WHERE job = r.job AND rollout = r.rollout),
      (SELECT sum(reasoning_tokens) FROM steps WHERE job = r.job AND rollout = r.rollout),
      (SELECT sum(cost) FROM steps WHERE job = r.job AND rollout = r.rollout),
      (SELECT json_group_array(json_object('rule', rule, 'severity', severity, 'step', step, 'evidence', evidence))
         FROM audit INDEXED BY audit_findings WHERE kind = 'finding' AND job = r.job AND rollout = r.rollout)
    FROM rollouts r JOIN tasks t USING (job, task) JOIN images i USING (job, env)
    WHERE r.job = ? AND r.rollout BETWEEN ? AND ? ORDER BY r.rollout)sql",
                             job.key, first, last);
  std::vector<RolloutResult> results;
  while (results.size() < kResultsPerPage && rows.Next()) {
    RolloutResult& r = results.emplace_back();
    std::string_view findings;
    std::string_view rewards;
    std::optional<int64_t> parent;
    rows.Into(r.number, r.task, r.sample, r.status, r.reward, r.raw_reward, r.ending, r.verdict,
              r.error, r.detail, r.image, r.task_digest, r.verify_digest, r.key, r.metadata.text,
              r.group, parent, r.fork_step, rewards, r.attempts, r.restores, r.replayed, r.seconds,
              r.node, r.steps, r.prompt_tokens, r.completion_tokens, r.cached_tokens,
              r.reasoning_tokens, r.cost, findings);
    r.rewards = FromJson<std::map<std::string, double>>(rewards);
    r.rollout = job.RolloutId(r.number);
    r.agent = job.agent;
    if (parent) r.parent = job.RolloutId(*parent);
    r.findings = FromJson<std::vector<Finding>>(findings);
  }
  return results;
}

}  // namespace

// No query stays open while `visit` runs, because `visit` may block on a pager. With a rollback
// journal, an open query would keep a running job from writing.
void ForEachResult(Database& database, const Job& job,
                   const std::function<bool(const RolloutResult&)>& visit) {
  for (int64_t next = 1;;) {
    const std::vector<RolloutResult> results = ReadResultPage(database, job, next, INT64_MAX);
    if (!std::ranges::all_of(results, visit) || results.size() < kResultsPerPage) return;
    next = results.back().number + 1;
  }
}

RolloutResult ReadResult(Database& database, const Job& job, int64_t rollout) {
  std::vector<RolloutResult> found = ReadResultPage(database, job, rollout, rollout);
  return found.empty() ? RolloutResult() : std::move(found.front());
}

std::string ReadVerifierOutput(Database& database, const Job& job, int64_t rollout) {
  std::string out;
  std::string err;
  Rows rows = database.Query("SELECT stdout, stderr FROM rollouts WHERE job = ? AND rollout = ?",
                             job.key, rollout);
  if (rows.Next()) rows.Into(out, err);
  return out + err;
}

JobState DeriveJobState(StoredJobState stored, JobActivity activity) {
  if (activity.has_pending && stored == StoredJobState::kCancelled) return JobState::kCancelled;
  if (!activity.has_pending && stored != StoredJobState::kHosted) return JobState::kFinished;
  return activity.has_runner ? JobState::kRunning : JobState::kInterrupted;
}

JobSummary Summarize(JobDatabase& jobs, const Job& job) {
  Database& database = jobs.database();
  const bool owned = jobs.IsOwned(job);
  JobSummary summary = CountRollouts(database, job);
  Rows rows = database.Query(
      "SELECT round(seconds, 3), warnings, (SELECT count(DISTINCT rollout) FROM findings WHERE job "
      "= ?1 AND severity != 'note') "
      "FROM jobs WHERE job = ?1",
      job.key);
  std::string warnings = "[]";
  if (rows.Next()) rows.Into(summary.seconds, warnings, summary.flagged);
  summary.audit_head = AuditLog(database, job.key).Head();
  summary.warnings = FromJson<std::vector<std::string>>(warnings);
  summary.given_up = database
                         .Value<int64_t>(
                             "SELECT count(*) FROM rollouts WHERE job = ? AND key IS NOT NULL AND "
                             "instr(error, ?) = 1",
                             job.key, kTrainerGaveUpPrefix)
                         .value_or(0);
  summary.state =
      DeriveJobState(jobs.StateOf(job), {.has_runner = owned, .has_pending = summary.pending > 0});
  if (summary.state == JobState::kRunning) summary.waiting = ReadWaitReasons(database, job);
  return summary;
}

}  // namespace dsec::runner
