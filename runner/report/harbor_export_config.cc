#include "runner/report/harbor_export_config.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "runner/report/atif.h"

namespace dsec::runner {
namespace {

// A UUID of version 8, which RFC 9562 leaves to the application. The job's own has the rollout 0.
// A job's id is short, so its time of creation tells apart the jobs of different homes.
std::string UuidOfRollout(const Job& job, int64_t rollout) {
  const std::string hex =
      HexOf(DigestOf(fmt::format("{} {}", job.RolloutId(rollout), IsoTime(job.created))));
  return fmt::format("{}-{}-8{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(12, 3),
                     hex.substr(15, 3), hex.substr(18, 12));
}

// The last part of the path or URL of the tasks, or else the job's name.
std::string HarborDatasetName(const Job& job, const Manifest& manifest) {
  std::string source = manifest.tasks.name();
  if (Contains(source, "://")) source = source.substr(0, source.find('?'));
  const std::vector<std::string_view> parts = Words(source, "/");
  const bool has_name = !parts.empty() && parts.back() != "." && parts.back() != "..";
  return has_name ? std::string(parts.back()) : job.name;
}

// Harbor takes what comes before a model's first slash for its provider.
std::string ModelWithoutProvider(const std::string& model) {
  const size_t slash = model.find('/');
  return slash == std::string::npos ? model : model.substr(slash + 1);
}

// Without an `import_path`, Harbor would show the job as one that ran in Docker.
Json HarborEnvironmentConfig() { return {{"import_path", "dsec"}}; }

}  // namespace

HarborExportConfig::HarborExportConfig(const Job& job, const Manifest& manifest, Path folder)
    : job_(job),
      manifest_(manifest),
      folder_(std::move(folder)),
      dataset_(HarborDatasetName(job, manifest)) {
  if (const auto model = manifest.document.Require("agent").Find("model")) model_ = model->Scalar();
}

std::string HarborExportConfig::JobUuid() const { return UuidOfRollout(job_, 0); }

std::string HarborExportConfig::TrialUuid(int64_t rollout) const {
  return UuidOfRollout(job_, rollout);
}

std::string HarborExportConfig::EvalsKey() const {
  const std::string model = ModelWithoutProvider(model_.value_or(""));
  return fmt::format("{}__{}{}", AtifAgentName(manifest_), model.empty() ? "" : model + "__",
                     dataset_.empty() ? "adhoc" : dataset_);
}

Json HarborExportConfig::JobConfig() const {
  const Json dataset = {{"path", dataset_}};
  Json config = {
      {"job_name", folder_.filename().native()}, {"jobs_dir", folder_.parent_path().native()},
      {"n_attempts", manifest_.samples},         {"environment", HarborEnvironmentConfig()},
      {"agents", Json::array({AgentConfig()})},  {"datasets", Json::array({dataset})}};
  if (manifest_.concurrency) config["n_concurrent_trials"] = *manifest_.concurrency;
  return config;
}

Json HarborExportConfig::TrialConfig(const std::string& trial_name,
                                     const std::string& task_path) const {
  return {{"task", {{"path", task_path}, {"source", dataset_}}},
          {"trial_name", trial_name},
          {"trials_dir", folder_.native()},
          {"agent", AgentConfig()},
          {"environment", HarborEnvironmentConfig()},
          {"job_id", JobUuid()}};
}

Json HarborExportConfig::TrialLock(const std::string& task_name, const std::string& task_path,
                                   const Digest& task_digest) const {
  const Json task = {{"name", task_name},
                     {"type", "local"},
                     {"digest", task_digest.text},
                     {"source", dataset_},
                     {"path", task_path}};
  return {{"schema_version", 2},
          {"task", task},
          {"agent", AgentConfig()},
          {"environment", HarborEnvironmentConfig()},
          {"verifier", Json::object()}};
}

Json HarborExportConfig::AgentInfo() const {
  Json info = {{"name", AtifAgentName(manifest_)}, {"version", DSEC_VERSION}};
  if (!model_) return info;
  info["model_info"]["name"] = ModelWithoutProvider(*model_);
  if (const size_t slash = model_->find('/'); slash != std::string::npos) {
    info["model_info"]["provider"] = model_->substr(0, slash);
  }
  return info;
}

Json HarborExportConfig::AgentConfig() const {
  Json agent = {{"name", AtifAgentName(manifest_)}};
  if (model_) agent["model_name"] = *model_;
  if (const auto& program = manifest_.agent->traits().installed_program) {
    agent["kwargs"]["program"] = program->name;
  }
  return agent;
}

}  // namespace dsec::runner
