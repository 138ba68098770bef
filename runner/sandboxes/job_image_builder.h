// Builds the image of each of a job's environments, and its tasks' other images and layers. The
// job loader, the job runner and each rollout use it.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fiber/semaphore.h"
#include "envspec/build/environment_resolver.h"
#include "runner/database/rollout_log.h"
#include "runner/database/task_table.h"
#include "runner/manifest/manifest.h"
#include "runner/sandboxes/program_installer.h"

namespace dsec::runner {

class JobImageBuilder {
 public:
  JobImageBuilder(Database& database, const Job& job, const Manifest& manifest,
                  envspec::EnvironmentResolver& environments);

  // Throws if the environment names an unknown image or an invalid spec. Builds nothing.
  void Validate(const std::string& key);
  // Returns the environment's image, building it if necessary. Concurrent callers share one build,
  // and only a few builds run at a time. If the build fails, every call throws its error.
  Digest EnsureBuilt(const std::string& key);
  bool IsReady(const std::string& key) { return !tasks_.ImageOf(key).empty(); }
  // Returns the layers of a rollout's task. It builds them if a trainer or `dsec extend` added the
  // task after its image was built.
  TaskExtraLayers EnsureLayersOfAddedTask(const RolloutAssignment& assignment);
  // For a regrade, which reuses another job's image: builds only the layers of the hidden tests.
  void RebuildTestLayers(const std::string& key);
  // The images or specs that could provide this task's image, in the order in which to try them.
  std::vector<envspec::EnvironmentResolver::ImageOrSpec> ImageCandidates(
      const TaskEnvironment& environment, const Json& row);

 private:
  struct ImageState {
    Semaphore turn;
    Digest image;
    std::optional<Error> failure;
  };

  // The layer built for a `copy` key, and the digest of its files. Both are empty without the key.
  struct PackedCopy {
    std::optional<Digest> layer;
    std::optional<Digest> content;
  };
  // What has been built for earlier tasks of an environment, since tasks often need the same.
  struct BuiltSoFar {
    std::map<std::string, PackedCopy> copies;
    std::map<std::string, Digest> images;  // By the name that the manifest gives.
  };

  Json FirstRow(const std::string& key);
  Digest Build(const std::string& key);
  Digest BuildFirstCandidate(const TaskEnvironment& environment, const Json& row,
                             const std::string& title);
  Digest BuildOtherImage(const TaskEnvironment& environment, const Json& row,
                         const std::string& title, BuiltSoFar& built);
  ServiceImages BuildServiceImages(const std::optional<ServiceDefinitions>& services,
                                   const Json& row, BuiltSoFar& built);
  PackedCopy Pack(const std::optional<FolderTemplate>& folder, const Json& row, const Digest& image,
                  const std::string& workdir, BuiltSoFar& built);
  // Returns the digest of the tests.
  std::optional<Digest> BuildForVerifier(const Task& task, const Json& row, const Digest& image,
                                         const Runtime& runtime, TaskExtraLayers& layers,
                                         BuiltSoFar& built);
  void BuildTaskLayers(const std::string& key, const Digest& image, bool only_tests);
  void BuildLayersOfTask(StoredTask& stored, const Digest& image, const Runtime& runtime,
                         bool only_tests, BuiltSoFar& built);

  TaskTable tasks_;
  const Job& job_;
  const Manifest& manifest_;
  envspec::EnvironmentResolver& environments_;
  Semaphore builders_;
  Semaphore adding_;
  std::optional<ProgramInstaller> program_installer_;
  std::map<std::string, ImageState> images_;
};

}  // namespace dsec::runner
