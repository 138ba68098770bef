// The template builds that E2B's SDK has asked this server for, with their state and their logs.
// It runs each build as a child process. The template routes call it.
//
// A build cannot run in the server's own process: it would hold up the fibers that serve requests,
// and it must have only the rights of the token that asked for it.

#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "base/fiber/semaphore.h"
#include "base/process/child_process.h"
#include "cluster/compat/e2b/templates/template_folder.h"
#include "cluster/compat/e2b/templates/template_job.h"

namespace dsec::cluster::e2b {

struct TemplateBuildSettings {
  Path program;  // dsec itself.
  Home home;
  std::string server_url;  // At which a process of this machine reaches the server.
  // Whether each project builds in a home of its own, and without this machine's registry logins.
  bool separates_projects = false;
};

enum class TemplateBuildState : uint8_t { kWaiting, kBuilding, kReady, kError };
constexpr auto Names(TemplateBuildState /*unused*/) {
  return std::array{"waiting", "building", "ready", "error"};
}

struct TemplateBuild {
  struct LogLine {
    double time = 0;  // Seconds since 1970.
    TemplateProgress progress;
  };

  std::string project_key;
  TemplateJob job;
  TemplateBuildState state = TemplateBuildState::kWaiting;
  Deadline requested = Clock::now();
  std::vector<LogLine> log;
  size_t log_size = 0;
  TemplateProgress failure;
};

class TemplateBuildTable {
 public:
  explicit TemplateBuildTable(TemplateBuildSettings settings) : settings_(std::move(settings)) {}

  [[nodiscard]] TemplateFolder FolderOf(const std::string& project_key) const {
    return {settings_.home, project_key};
  }

  // Records a build that waits for its definition, and gives it an id. Throws kBusy if the project
  // has too many unfinished builds.
  const TemplateBuild& Add(const std::string& project_key, TemplateJob job);
  // Throws kNotFound.
  [[nodiscard]] std::shared_ptr<TemplateBuild> Find(const std::string& project_key,
                                                    const std::string& build_id) const;
  // Returns at once. The build acts with `token`, which is the secret itself.
  void Start(const std::shared_ptr<TemplateBuild>& build, TemplateDefinition definition,
             std::string token);

 private:
  void RunProcess(TemplateBuild& build, TemplateDefinition definition, const std::string& token);
  [[nodiscard]] Environment EnvironmentFor(const TemplateBuild& build,
                                           const std::string& token) const;

  TemplateBuildSettings settings_;
  std::deque<std::shared_ptr<TemplateBuild>> builds_;  // The oldest first.
  Semaphore slots_{std::max(UsableCores(), 4)};
  FiberGroup running_;
};

}  // namespace dsec::cluster::e2b
