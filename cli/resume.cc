#include "cli/commands.h"
#include "cli/drive.h"

namespace dsec {
namespace {

struct ResumeOptions {
  std::string job;
  std::string retry;
  bool json = false;

  void Declare(CommandLine command) {
    command.JobArgument(job);
    command.Choice("--retry", retry, {"errors"},
                   "Also try again the rollouts that ended in an error");
    command.Json(json);
  }
};

int ResumeJob(const ResumeOptions& options) {
  Jobs jobs(Home::FromEnvironment());
  const Job job = jobs.Find(options.job);
  const Manifest manifest = ParseManifest(job.manifest);
  return Drive(jobs, manifest, options.json, [&](const Client&, const Notify& notify) {
    OwnedJob owned = jobs.Own(job);
    if (!options.retry.empty()) RetryErrors(jobs, owned, manifest);
    StartAgent(jobs, &job, manifest, notify);
    return owned;
  });
}

}  // namespace

void AddResume(CommandLine dsec) {
  dsec.Add("resume", "Finish a job from where it stopped", "dsec resume 4f2a --retry errors",
           ResumeJob);
}

}  // namespace dsec
