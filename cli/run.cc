#include "cli/commands.h"
#include "cli/drive.h"
#include "runner/loader.h"

namespace dsec {
namespace {

struct RunOptions {
  std::string manifest;
  std::vector<std::string> overrides;
  bool json = false;

  void Declare(CommandLine command) {
    command.Required("manifest", manifest, "The manifest's file");
    command.Overrides(overrides);
    command.Json(json);
  }
};

int RunManifest(const RunOptions& options) {
  const Manifest manifest = ParseManifest(TomlSource::Read(options.manifest, options.overrides));
  const Home home = Home::FromEnvironment();
  Jobs jobs(home);
  return Drive(jobs, manifest, options.json, [&](const Client& client, const Notify& notify) {
    StartAgent(jobs, nullptr, manifest, notify);
    Environments environments(home, client, notify);
    return OpenJob(jobs, LoadJob(jobs, manifest, environments, client));
  });
}

}  // namespace

void AddRun(CommandLine dsec) {
  dsec.Add("run", "Run a manifest's rollouts as a new job", "dsec run eval.toml --set samples=4",
           RunManifest);
}

}  // namespace dsec
