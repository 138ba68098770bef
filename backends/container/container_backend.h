#pragma once

#include <memory>

#include "backends/backend.h"
#include "backends/cgroup_tree.h"
#include "backends/id_space.h"

namespace dsec::backend {

// Containers of our own making: namespaces, an overlay root, seccomp and cgroups.
//
// It moves the process into a private mount namespace, so that its mounts vanish with it however
// it ends, and changes its current folder. It must be made before the process has other threads.
std::unique_ptr<Backend> MakeContainerBackend(const Path& state, const IdSpace& ids,
                                              const CgroupTree& cgroups);

}  // namespace dsec::backend
