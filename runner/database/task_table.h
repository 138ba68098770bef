// Reads and writes one job's tasks and their images in the job database. The job loader adds the
// tasks, JobImageBuilder records what it builds for them, and reports and the trainer API read
// them.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runner/database/job_database.h"
#include "runner/rows/rows.h"

namespace dsec::runner {

struct ServiceImage {
  Digest image;
  Runtime limits;  // The image's `cpus` and `memory`.

  static void Fields(auto& self, auto&& field) {
    field("image", self.image);
    field("limits", self.limits);
  }
};
using ServiceImages = std::map<std::string, ServiceImage>;  // By the service's name.

// What is built for a task besides its environment's image.
struct TaskExtraLayers {
  // From the `copy` keys of [tasks], [solution] and [verify].
  std::optional<Digest> workspace;
  std::optional<Digest> solution;
  std::optional<Digest> tests;
  ServiceImages services;
  // These three are for a separate verifier.
  std::optional<Digest> verifier_image;
  bool verifier_has_entrypoint = false;
  ServiceImages verifier_services;
  std::vector<TaskExtraLayers> later_phases;
  // The task was added to the job after its image was built, and has none of the above yet.
  bool are_unbuilt = false;

  static void Fields(auto& self, auto&& field) {
    field("workspace", self.workspace);
    field("solution", self.solution);
    field("tests", self.tests);
    field("services", self.services);
    field("verifier_image", self.verifier_image);
    field("verifier_has_entrypoint", self.verifier_has_entrypoint);
    field("verifier_services", self.verifier_services);
    field("later_phases", self.later_phases);
    field("are_unbuilt", self.are_unbuilt);
  }
};

struct StoredTask {
  int64_t number = 0;  // From 0, in the order of the task source.
  std::string id;
  TaskExtraLayers layers;
  std::string row;  // As JSON.
};

// `env` is always the key of an environment, as TaskSource::EnvironmentKey returns it.
class TaskTable {
 public:
  TaskTable(Database& database, const Job& job) : database_(database), job_(job.key) {}

  // Throws kInvalid if the job already has a task with this id.
  void Add(int64_t number, const std::string& id, const Row& row, const std::string& env,
           const std::optional<Digest>& task_digest, const std::optional<Digest>& verify_digest);
  // Keeps the stored task digest if `task_digest` is empty.
  void SetLayers(int64_t number, const TaskExtraLayers& layers,
                 const std::optional<Digest>& task_digest,
                 const std::optional<Digest>& verify_digest);

  int64_t Count();
  std::optional<int64_t> NumberOf(const std::string& id);
  std::vector<std::string> Ids(int64_t first, int64_t limit);
  StoredTask Read(int64_t number);

  // In the order of each environment's first task.
  std::vector<std::string> EnvironmentKeys();
  int64_t CountIn(const std::string& env);
  // The environment's first task whose number is greater than `after`.
  std::optional<StoredTask> NextIn(const std::string& env, int64_t after = -1);
  // Empty until the image and the layers of its tasks are built.
  Digest ImageOf(const std::string& env);
  void SetImage(const std::string& env, const Digest& image);

 private:
  Database& database_;
  int64_t job_;
};

}  // namespace dsec::runner
