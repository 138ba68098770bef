// `dsec cancel`: stops a job or a group, and its sandboxes.

#include <ranges>

#include "cli/client/connect.h"
#include "cli/commands/commands.h"
#include "cli/output/terminal.h"
#include "runner/database/results/results.h"
#include "runner/job/job_control.h"

namespace dsec::cli {
namespace {

struct CancelOptions {
  std::string job;

  void Declare(CommandLine command) { command.JobOrGroupArgument(job); }
};

void CancelOneJob(runner::JobDatabase& jobs, const runner::Job& job) {
  const bool was_running = jobs.IsOwned(job);
  runner::CancelJob(jobs, job, Connect());
  const runner::JobSummary summary = runner::Summarize(jobs, job);
  PrintMessage("job " + job.id.text +
               (summary.pending == 0 && !was_running
                    ? " had already finished"
                    : " is cancelled with " + CountWithNoun(summary.pending, "rollout") + " left"));
}

int CancelJobCommand(const CancelOptions& options) {
  runner::JobDatabase jobs(Home::FromEnvironment());
  const std::vector<runner::Job> found = jobs.FindJobOrGroup(jobs.OrNewest(options.job));
  // The last job comes first, so that a group's runner cannot go on to a job that is yet to be
  // cancelled.
  for (const runner::Job& job : std::views::reverse(found)) CancelOneJob(jobs, job);
  return kExitDone;
}

}  // namespace

void AddCancelCommand(CommandLine dsec) {
  dsec.Add("cancel", "Stop a job or a group, and its sandboxes", "dsec cancel 4f2a",
           CancelJobCommand);
}

}  // namespace dsec::cli
