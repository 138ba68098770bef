#include "cli/commands.h"
#include "cli/drive.h"
#include "runner/loader.h"

namespace dsec {
namespace {

struct RunOptions : DriveOptions {
  std::string manifest;
  std::vector<std::string> overrides;

  void Declare(CommandLine command) {
    command.Required("manifest", manifest, "The manifest's file");
    command.Overrides(overrides);
    DeclareListen(command);
    command.Json(json);
  }
};

int RunManifest(const RunOptions& options) {
  const Manifest manifest = ParseManifest(TomlSource::Read(options.manifest, options.overrides));
  RequireFittingHost(manifest, options);
  Jobs jobs(Home::FromEnvironment());
  return Drive(jobs, manifest, options, [&](const JobSetting& setting) {
    StartAgent(jobs, nullptr, manifest, setting.observer.notify);
    return OpenJob(jobs, LoadJob(jobs, manifest, setting.environments, setting.client));
  });
}

}  // namespace

void AddRun(CommandLine dsec) {
  dsec.Add("run", "Run a manifest's rollouts as a new job", "dsec run eval.toml --set samples=4",
           RunManifest);
}

}  // namespace dsec
