#include "cli/commands/jobs/foreground_group.h"

#include <algorithm>

#include <fmt/format.h>

#include "cli/output/ranking_output.h"
#include "cli/output/terminal.h"
#include "runner/manifest/matrix.h"

namespace dsec::cli {
namespace {

int RunJobOrReportFailure(const runner::Job& job,
                          const std::function<int(const runner::Job&)>& run_job) {
  try {
    return run_job(job);
  } catch (const std::exception& failure) {
    const Error error = AsError(failure);
    PrintMessage(fmt::format("error: job {}: {}", job.id.text, error.message()));
    if (!error.hint().empty()) PrintMessage("hint: " + error.hint());
    return kExitUnfinished;
  }
}

// A matrix may vary the tasks or the verifier, and its jobs then have no ranking.
void PrintRankingOfGroup(runner::JobDatabase& jobs, const std::vector<runner::Job>& group) {
  std::vector<runner::ComparisonInput> sides;
  sides.reserve(group.size());
  for (const runner::Job& job : group) sides.push_back(runner::ComparisonInput::OfJob(jobs, job));
  try {
    runner::RequireSameDigestsInAll(sides);
    PrintRanking(runner::Rank(std::move(sides), runner::kDefaultConfidence));
  } catch (const Error& error) {
    if (error.code() != Code::kInvalid) throw;
    PrintMessage("warning: the jobs are not ranked: " + error.message());
  }
}

}  // namespace

int RunGroupInForeground(runner::JobDatabase& jobs, const std::vector<runner::Job>& group,
                         bool json, const std::function<int(const runner::Job&)>& run_job) {
  const std::string id = group.front().group.value().text;
  int code = kExitDone;
  try {
    for (size_t number = 0; const runner::Job& job : group) {
      PrintMessage(fmt::format("group {}, job {} of {}: {}", id, ++number, group.size(),
                               runner::DescribeMatrixValues(job.matrix)));
      code = std::max(code, RunJobOrReportFailure(job, run_job));
      if (!json) Print("");
    }
  } catch (const Cancelled&) {
    PrintMessage("continue the whole group with: dsec resume " + id);
    throw;
  }
  if (!json) PrintRankingOfGroup(jobs, group);
  if (code == kExitUnfinished) {
    PrintMessage(
        fmt::format("hint: continue the whole group with: dsec resume {} --retry errors", id));
  }
  return code;
}

int RunJobOrGroupInForeground(runner::JobDatabase& jobs, const std::string& id, bool json,
                              const std::function<int(const runner::Job&)>& run_job) {
  const std::vector<runner::Job> found = jobs.FindJobOrGroup(id);
  if (runner::IsJobGroupPrefix(id)) return RunGroupInForeground(jobs, found, json, run_job);
  return run_job(found.front());
}

}  // namespace dsec::cli
