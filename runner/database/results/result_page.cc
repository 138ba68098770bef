#include "runner/database/results/result_page.h"

#include <algorithm>

#include <fmt/format.h>

namespace dsec::runner {
namespace {

constexpr int64_t kMaxEntriesInPage = 1000;

struct LoggedResult {
  int64_t entry = 0;
  int64_t rollout = 0;
  RolloutStatus status = RolloutStatus::kPending;
};

// Looks for pending rollouts only once the runner has gone, since that may read every rollout.
JobState StateForFollower(JobDatabase& jobs, const Job& job) {
  if (jobs.IsOwned(job)) return JobState::kRunning;
  const bool has_pending =
      jobs.database()
          .Value<int64_t>("SELECT 1 FROM rollouts WHERE job = ? AND status = 'pending' LIMIT 1",
                          job.key)
          .has_value();
  return DeriveJobState(jobs.StateOf(job), {.has_runner = false, .has_pending = has_pending});
}

std::vector<LoggedResult> ReadLoggedResults(Database& database, const Job& job, int64_t after,
                                            int64_t last) {
  Rows rows = database.Query(
      "SELECT entry, rollout, status FROM audit WHERE job = ? AND entry > ? AND entry <= ? AND "
      "kind = 'result' AND status != 'pending' ORDER BY entry",
      job.key, after, last);
  std::vector<LoggedResult> all;
  while (rows.Next()) {
    LoggedResult& logged = all.emplace_back();
    rows.Into(logged.entry, logged.rollout, logged.status);
  }
  return all;
}

}  // namespace

ResultPage ReadResultsAfter(JobDatabase& jobs, const Job& job, int64_t cursor) {
  Database& database = jobs.database();
  // The state is read first, so that no result can come between the last page and the job's end.
  const JobState state = StateForFollower(jobs, job);
  const int64_t entries =
      database.Value<int64_t>("SELECT entries FROM audit_heads WHERE job = ?", job.key).value_or(0);
  if (cursor < 0 || cursor > entries) {
    throw Error(Code::kInvalid, fmt::format("job {} has no cursor {}", job.id.text, cursor),
                "start with 0, and then use only the cursors that this job gives");
  }
  const int64_t last = std::min(entries, cursor + kMaxEntriesInPage);
  ResultPage page{.cursor = last, .more = last < entries, .state = state};
  for (const LoggedResult& logged : ReadLoggedResults(database, job, cursor, last)) {
    RolloutResult result = ReadResult(database, job, logged.rollout);
    // The status differs if an error has been retried since. The new result has its own entry.
    if (result.status == logged.status) page.results.push_back({std::move(result), logged.entry});
  }
  return page;
}

}  // namespace dsec::runner
