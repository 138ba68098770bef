// Starts the services of a task beside its main sandbox, as `docker compose up --wait` would.
// JobSandboxes and `dsec replay` use it.

#pragma once

#include <functional>
#include <map>
#include <string>

#include "runner/database/task_table.h"
#include "runner/tasks/services.h"
#include "sdk/client.h"

namespace dsec::runner {

// The labels of a sandbox that has services, and of a service: its name, and the id of that
// sandbox.
inline constexpr const char* kHasServicesLabel = "has_services";
inline constexpr const char* kServiceLabel = "service";
inline constexpr const char* kServiceOfLabel = "service_of";

class ServiceStarter {
 public:
  ServiceStarter(const ServiceDefinitions& services, const ServiceImages& images)
      : services_(services), images_(images) {}

  // The places that the services need in a sandbox group.
  [[nodiscard]] std::vector<Runtime> Places() const;
  // Makes the main sandbox start a private network, and leave its entry point for Start.
  void Prepare(CreateRequest& main) const;

  // Creates the services with `create`, mounts the volumes, and starts every entry point after
  // those that it depends on. The services stop with `main`. Throws UnscorableError if a service
  // exits with a failure or does not become healthy.
  void Start(const Sandbox& main, const std::function<Sandbox(const CreateRequest&)>& create) const;

 private:
  [[nodiscard]] Runtime RuntimeOf(const TaskService& service) const;

  const ServiceDefinitions& services_;
  const ServiceImages& images_;
};

// Returns the service `name` of `main`, or `main` itself. Throws kLost if the service is gone.
Sandbox FindService(const Client& client, const Sandbox& main, const std::string& name);

}  // namespace dsec::runner
