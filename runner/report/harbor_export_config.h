// Describes a job's agent, model and tasks in the terms of Harbor's configuration files. It copies
// only a few chosen values from the manifest, because URLs, headers, parameters, variables and
// overrides may hold secrets.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runner/database/job_database.h"
#include "runner/manifest/manifest.h"

namespace dsec::runner {

class HarborExportConfig {
 public:
  // `folder` is the absolute path of the exported job.
  HarborExportConfig(const Job& job, const Manifest& manifest, Path folder);

  // Harbor identifies jobs and trials by UUIDs. Every export of a job has the same ones.
  [[nodiscard]] std::string JobUuid() const;
  [[nodiscard]] std::string TrialUuid(int64_t rollout) const;

  [[nodiscard]] const std::string& dataset() const { return dataset_; }
  // The key under which Harbor keeps the statistics of one agent, model and data set.
  [[nodiscard]] std::string EvalsKey() const;

  // Each of these is named after the class of Harbor that reads it.
  [[nodiscard]] Json JobConfig() const;
  [[nodiscard]] Json TrialConfig(const std::string& trial_name, const std::string& task_path) const;
  [[nodiscard]] Json TrialLock(const std::string& task_name, const std::string& task_path,
                               const Digest& task_digest) const;
  [[nodiscard]] Json AgentInfo() const;

 private:
  [[nodiscard]] Json AgentConfig() const;

  const Job& job_;
  const Manifest& manifest_;
  Path folder_;
  std::string dataset_;
  std::optional<std::string> model_;  // With its provider, if it has one.
};

}  // namespace dsec::runner
