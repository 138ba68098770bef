#include "cli/commands.h"
#include "cli/drive.h"
#include "runner/loader.h"

namespace dsec {
namespace {

struct RegradeOptions {
  std::string job;
  std::string manifest;
  std::vector<std::string> overrides;
  bool json = false;

  void Declare(CommandLine command) {
    command.JobArgument(job);
    command.Optional("manifest,--manifest", manifest,
                     "The corrected manifest (default: the job's own file, as it is now)");
    command.Overrides(overrides);
    command.Json(json);
  }
};

TomlSource CorrectedManifest(const RegradeOptions& options, const Job& job) {
  if (!options.manifest.empty()) return TomlSource::Read(options.manifest, options.overrides);
  TomlSource source = job.manifest;
  const Path file = Path(source.folder) / Path(source.file).filename();
  // Overrides alone can correct a job whose file is gone.
  if (options.overrides.empty() || exists(file)) source.text = TomlSource::Read(file).text;
  if (!options.overrides.empty()) source.overrides_folder = std::filesystem::current_path();
  source.overrides.insert(source.overrides.end(), options.overrides.begin(),
                          options.overrides.end());
  return source;
}

int RegradeJob(const RegradeOptions& given) {
  RegradeOptions options = given;
  if (options.manifest.empty() && NamesSpecFile(options.job)) {
    std::swap(options.job, options.manifest);
  }
  Jobs jobs(Home::FromEnvironment());
  const Job source = jobs.Find(options.job);
  const Manifest manifest = ParseManifest(CorrectedManifest(options, source));
  return Drive(jobs, manifest, {.json = options.json}, [&](const JobSetting& setting) {
    return OpenJob(jobs, LoadRegrade(jobs, source, manifest, setting.environments));
  });
}

}  // namespace

void AddRegrade(CommandLine dsec) {
  dsec.Add("regrade", "Grade a finished job's work again, as a new job, with no model calls",
           "dsec regrade 4f2a --set verify.timeout=30s", RegradeJob);
}

}  // namespace dsec
