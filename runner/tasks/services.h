// The services that run beside a task's sandbox, as plain values. They come from a manifest's
// [[service]] or a task's Compose file, and runner/sandboxes/service_starter.cc starts them.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runner/tasks/task_environment.h"
#include "sdk/api/services.h"

namespace dsec::runner {

// The name of the agent's or the verifier's own sandbox among the services, as in Harbor.
inline constexpr const char* kMainService = "main";
inline constexpr size_t kMaxServices = 64;

struct VolumeMount {
  std::string volume;  // Sandboxes that name the same volume share its files.
  std::string path;
  bool read_only = false;
  // Where the image has the volume's files, if that is not `path`. A bind mount inside another
  // volume needs this: at `path`, that volume would hide its files or show them to other services.
  std::string stored_at;
  bool is_file = false;
  bool starts_empty = false;  // It does not start with what an image has at its path.
};

// The number of `mounts` that `mount` lies inside.
size_t NestingDepth(const VolumeMount& mount, const std::vector<VolumeMount>& mounts);

// How a sandbox takes part in a set of services.
struct ServiceMembershipSettings {
  std::string name;
  std::vector<std::string> aliases;
  std::optional<std::string> host_name;  // What the command `hostname` shows.
  std::vector<std::string> segments = {"default"};
  std::string extra_hosts;  // Lines for /etc/hosts.
  std::vector<VolumeMount> volumes;
  // The services that must be ready first. A service is ready once its health check passes, or
  // without a check, once its processes are idle.
  std::vector<std::string> depends_on;
  EntrypointRequest start;
  // It replaces the image's check. If its `argv` is empty, only the image's timing is replaced.
  std::optional<HealthCheck> health_check;
  bool uses_image_health_check = true;
  bool runs_to_completion = false;  // It is ready only once it has exited with 0.
};

struct TaskService {
  ServiceMembershipSettings role;
  TaskEnvironment environment;
  Runtime runtime;
};

struct ServiceDefinitions {
  ServiceMembershipSettings main{.name = kMainService,
                                 .start = EntrypointRequest{.keep_alive = true},
                                 .uses_image_health_check = false};
  std::vector<TaskService> others;

  // Parses [[service]] and tasks.volumes. Returns nothing if the manifest has no services.
  static std::optional<ServiceDefinitions> Of(const Toml& manifest);

  // Throws kInvalid if there are too many services, a name is no host name, a dependency does not
  // exist, or dependencies form a cycle.
  void Validate() const;
};

}  // namespace dsec::runner
