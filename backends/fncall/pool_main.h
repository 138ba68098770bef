#pragma once

#include "backends/container/mount_plan.h"

namespace dsec::backend {

// The life of a pool (pool_plan.h), in a clone of the spawner that is root of a new user namespace.
[[noreturn]] void RunPool(int socket, const MountPlan& mounts);

}  // namespace dsec::backend
