#include "runner/database/results.h"

#include <set>

#include "base/json.h"
#include "runner/agents/external.h"
#include "runner/database/audit_log.h"

namespace dsec {
namespace {

// How many tasks have each pair of graded and passed counts.
using Tallies = std::map<std::pair<int64_t, int64_t>, int64_t>;

// Only for a k that every graded task has the samples for: leaving tasks out would bias it.
std::map<std::string, double> PassAtEachK(const Tallies& tallies) {
  std::map<std::string, double> estimates;
  if (tallies.empty()) return estimates;
  const int64_t fewest = tallies.begin()->first.first;
  for (const int64_t k :
       std::set<int64_t>{1, 2, 3, 4, 5, 8, 10, 16, 20, 32, 50, 64, 100, 128, 256, 1000, fewest}) {
    if (k > fewest) break;
    double sum = 0;
    double tasks = 0;
    for (const auto& [tally, count] : tallies) {
      sum += static_cast<double>(count) * PassAtK(tally.first, tally.second, k);
      tasks += static_cast<double>(count);
    }
    estimates[std::to_string(k)] = sum / tasks;
  }
  return estimates;
}

void CountRollouts(Database& database, const Job& job, Summary& summary) {
  Tallies tallies;
  double total_reward = 0;
  Rows tasks = database.Query(
      "SELECT sum(status = 'passed'), sum(status = 'failed'), sum(status = 'error'), sum(status = "
      "'pending'), "
      "total(reward) FROM rollouts WHERE job = ? GROUP BY task",
      job.key);
  for (Summary task; tasks.Next(); ++summary.tasks) {
    double reward = 0;
    tasks.Into(task.passed, task.failed, task.errors, task.pending, reward);
    summary.passed += task.passed;
    summary.failed += task.failed;
    summary.errors += task.errors;
    summary.pending += task.pending;
    total_reward += reward;
    if (task.passed + task.failed > 0) ++tallies[{task.passed + task.failed, task.passed}];
  }
  const int64_t graded = summary.passed + summary.failed;
  summary.rollouts = graded + summary.errors + summary.pending;
  summary.pass_at_k = PassAtEachK(tallies);
  if (graded == 0) return;
  summary.mean_reward = total_reward / static_cast<double>(graded);
  summary.coverage = static_cast<double>(graded) / static_cast<double>(summary.rollouts);
}

}  // namespace

void ForEachResult(Database& database, const Job& job,
                   const std::function<bool(const RolloutResult&)>& visit, int64_t first,
                   int64_t last) {
  Rows rows = database.Query(R"sql(
    SELECT r.rollout, t.id, r.sample, r.status, r.reward, r.raw_reward, r.ending, r.verdict, r.error, r.detail, i.digest,
      r.key, r.metadata,
      (SELECT count(*) FROM attempts WHERE job = r.job AND rollout = r.rollout),
      (SELECT count(replayed) FROM attempts WHERE job = r.job AND rollout = r.rollout),
      (SELECT total(replayed) FROM attempts WHERE job = r.job AND rollout = r.rollout),
      (SELECT round(r.finished - min(started), 3) FROM attempts WHERE job = r.job AND rollout = r.rollout),
      (SELECT node FROM attempts WHERE job = r.job AND rollout = r.rollout AND node IS NOT NULL ORDER BY attempt DESC),
      (SELECT count(*) FROM steps WHERE job = r.job AND rollout = r.rollout),
      (SELECT sum(prompt_tokens) FROM steps WHERE job = r.job AND rollout = r.rollout),
      (SELECT sum(completion_tokens) FROM steps WHERE job = r.job AND rollout = r.rollout),
      (SELECT json_group_array(json_object('rule', rule, 'severity', severity, 'step', step, 'evidence', evidence))
         FROM audit INDEXED BY audit_findings WHERE kind = 'finding' AND job = r.job AND rollout = r.rollout)
    FROM rollouts r JOIN tasks t USING (job, task) JOIN images i USING (job, env)
    WHERE r.job = ? AND r.rollout BETWEEN ? AND ? ORDER BY r.rollout)sql",
                             job.key, first, last);
  while (rows.Next()) {
    RolloutResult r;
    int64_t number = 0;
    std::string_view findings;
    rows.Into(number, r.task, r.sample, r.status, r.reward, r.raw_reward, r.ending, r.verdict,
              r.error, r.detail, r.image, r.key, r.metadata.text, r.attempts, r.restores,
              r.replayed, r.seconds, r.node, r.steps, r.prompt_tokens, r.completion_tokens,
              findings);
    r.rollout = job.RolloutId(number);
    r.findings = FromJson<std::vector<Finding>>(findings);
    if (!visit(r)) return;
  }
}

RolloutResult ReadResult(Database& database, const Job& job, int64_t rollout) {
  RolloutResult found;
  const auto keep = [&](const RolloutResult& result) {
    found = result;
    return true;
  };
  ForEachResult(database, job, keep, rollout, rollout);
  return found;
}

Summary Summarize(Jobs& jobs, const Job& job) {
  Database& database = jobs.database();
  Summary summary{.job = job.id, .name = job.name, .created = job.created};
  const bool owned = jobs.IsOwned(job);
  CountRollouts(database, job, summary);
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
                             job.key, kGivenUp)
                         .value_or(0);
  const Phase phase = jobs.PhaseOf(job);
  if (summary.pending > 0 || phase == Phase::kHosted) {
    summary.state = owned ? JobState::kRunning : JobState::kInterrupted;
  }
  if (summary.pending > 0 && phase == Phase::kCancelled) summary.state = JobState::kCancelled;
  return summary;
}

// 1 - C(n - c, k) / C(n, k), as a product that cannot overflow.
double PassAtK(int64_t samples, int64_t passed, int64_t k) {
  if (samples - passed < k) return 1;
  if (k == 1) return static_cast<double>(passed) / static_cast<double>(samples);
  double all_fail = 1;
  for (int64_t i = samples - passed + 1; i <= samples; ++i) {
    all_fail *= 1 - (static_cast<double>(k) / static_cast<double>(i));
  }
  return 1 - all_fail;
}

}  // namespace dsec
