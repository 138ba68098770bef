#include "cli/commands.h"
#include "cli/job_output.h"
#include "cli/terminal.h"

namespace dsec {
namespace {

struct StatusOptions {
  std::string job;
  bool json = false;

  void Declare(CommandLine command) {
    command.JobArgument(job);
    command.Json(json);
  }
};

int ShowStatus(const StatusOptions& options) {
  Jobs jobs(Home::FromEnvironment());
  const Summary summary = Summarize(jobs, jobs.Find(options.job));
  options.json ? PrintJson(summary) : PrintSummary(summary);
  return kExitDone;
}

}  // namespace

void AddStatus(CommandLine dsec) {
  dsec.Add("status", "Summarize a job", "dsec status 4f2a --json", ShowStatus);
}

}  // namespace dsec
