#include "runner/database/rollout_table.h"

namespace dsec::runner {

void RolloutTable::Add(const NewRollout& rollout) {
  database_.Run(
      "INSERT INTO rollouts (job, rollout, task, sample, completion, key, metadata, group_name, "
      "parent, fork_step) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      job_, rollout.number, rollout.task, rollout.sample, rollout.completion, rollout.key,
      rollout.metadata, rollout.group, rollout.parent, rollout.fork_step);
  if (!rollout.parent) return;
  // The token counts are left out, so that the job's totals count each sampled token once.
  for (const char* copy :
       {R"(INSERT INTO steps (job, rollout, step, time, seconds, reply, prefix_step, prefix_length)
           SELECT job, ?2, step, time, seconds, reply, prefix_step, prefix_length
           FROM steps WHERE job = ?1 AND rollout = ?3 AND step <= ?4)",
        R"(INSERT INTO commands SELECT job, ?2, command, step, exit, code, seconds, session_ended,
             incidents, request, stdout, stderr
           FROM commands WHERE job = ?1 AND rollout = ?3 AND step <= ?4)"}) {
    database_.Run(copy, job_, rollout.number, rollout.parent, rollout.fork_step);
  }
}

void RolloutTable::MarkFailed(int64_t rollout, double reward, const std::string& detail) {
  database_.Run(
      "UPDATE rollouts SET status = 'failed', reward = ?1, raw_reward = ?1, detail = ?2 "
      "WHERE job = ?3 AND rollout = ?4",
      reward, detail, job_, rollout);
}

void RolloutTable::MarkError(int64_t rollout, const std::string& error) {
  database_.Run("UPDATE rollouts SET status = 'error', error = ? WHERE job = ? AND rollout = ?",
                error, job_, rollout);
}

void RolloutTable::SetRewardOfMarkedFailures(double reward) {
  database_.Run(
      "UPDATE rollouts SET reward = ?2, raw_reward = ?2 "
      "WHERE job = ?1 AND ending IS NULL AND status = 'failed'",
      job_, reward);
}

int64_t RolloutTable::Count() {
  return database_.Value<int64_t>("SELECT max(rollout) FROM rollouts WHERE job = ?", job_)
      .value_or(0);
}

std::optional<std::string> RolloutTable::CompletionOf(int64_t task, int sample) {
  return database_.Value<std::string>(
      "SELECT completion FROM rollouts WHERE job = ? AND task = ? AND sample = ? AND completion IS "
      "NOT NULL",
      job_, task, sample);
}

std::optional<NewRollout> RolloutTable::FindByKey(const std::string& key) {
  Rows rows = database_.Query(
      "SELECT rollout, task, sample, parent, fork_step FROM rollouts WHERE job = ? AND key = ?",
      job_, key);
  if (!rows.Next()) return std::nullopt;
  NewRollout found;
  rows.Into(found.number, found.task, found.sample, found.parent, found.fork_step);
  return found;
}

std::vector<int64_t> RolloutTable::Matching(const RolloutFilter& filter, int64_t after, int limit) {
  // A trainer asks for a group after every batch, so that query must be able to use its index.
  const char* query = filter.group ? R"(
      SELECT rollout FROM rollouts WHERE job = ?1 AND rollout > ?2 AND group_name = ?3
        AND task = coalesce(?4, task) AND status = coalesce(?5, status) ORDER BY rollout LIMIT ?6)"
                                   : R"(
      SELECT rollout FROM rollouts WHERE job = ?1 AND rollout > ?2 AND ?3 IS NULL
        AND task = coalesce(?4, task) AND status = coalesce(?5, status) ORDER BY rollout LIMIT ?6)";
  return ReadColumn<int64_t>(
      database_.Query(query, job_, after, filter.group, filter.task, filter.status, limit));
}

std::vector<int64_t> RolloutTable::Pending() {
  return ReadColumn<int64_t>(database_.Query(
      "SELECT rollout FROM rollouts WHERE job = ? AND status = 'pending' ORDER BY rollout", job_));
}

std::vector<int64_t> RolloutTable::PendingIn(const std::string& env) {
  return ReadColumn<int64_t>(
      database_.Query("SELECT rollout FROM tasks CROSS JOIN rollouts USING (job, task) "
                      "WHERE job = ? AND env = ? AND status = 'pending' ORDER BY rollout",
                      job_, env));
}

std::vector<int64_t> RolloutTable::WithUnfinishedAgent() {
  return ReadColumn<int64_t>(database_.Query(
      "SELECT rollout FROM rollouts WHERE job = ? AND status = 'pending' AND ending IS NULL "
      "ORDER BY rollout",
      job_));
}

std::vector<int64_t> RolloutTable::WithRetryableError() {
  return ReadColumn<int64_t>(database_.Query(
      "SELECT rollout FROM rollouts r WHERE job = ?1 AND status = 'error' AND EXISTS "
      "(SELECT 1 FROM attempts WHERE job = ?1 AND rollout = r.rollout) ORDER BY rollout",
      job_));
}

std::vector<SandboxId> RolloutTable::SandboxesOfUnfinishedAgents() {
  return ReadColumn<SandboxId>(database_.Query(
      "SELECT sandbox FROM attempts JOIN rollouts USING (job, rollout) WHERE job = ? AND "
      "status = 'pending' AND ending IS NULL AND sandbox IS NOT NULL AND attempts.error IS NULL",
      job_));
}

bool RolloutTable::HasCheckpoint() {
  return database_.Query("SELECT 1 FROM rollouts WHERE job = ? AND checkpoint IS NOT NULL", job_)
      .Next();
}

double RolloutTable::TotalCost() {
  return database_.Value<double>("SELECT total(cost) FROM steps WHERE job = ?", job_).value_or(0);
}

bool RolloutTable::HasModelReply() {
  return database_.Query("SELECT 1 FROM steps WHERE job = ? AND reply IS NOT NULL", job_).Next();
}

}  // namespace dsec::runner
