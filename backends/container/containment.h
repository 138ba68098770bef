// The steps from a fresh clone of the spawner to a contained guest.

#pragma once

#include <string>
#include <vector>

#include "backends/container/mount_plan.h"
#include "backends/container/spawn_plan.h"
#include "base/fd.h"

namespace dsec::backend {

struct Containment {
  SpawnPlan plan;
  std::vector<Fd> fds;  // As SpawnPlan lists them.
  Pipe ids_mapped;      // The spawner writes a byte when they are.
  const MountPlan& mounts;
  const SpawnerSettings& settings;
};

// Runs in new user and PID namespaces. A failure is the answer to the guest's first request.
[[noreturn]] void EnterSandbox(Containment& containment);

}  // namespace dsec::backend
