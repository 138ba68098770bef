#pragma once

#include <memory>

#include "backends/container/container_host.h"

namespace dsec::backend {

// Sandboxes for short work, cloned from warm pools (pool_plan.h). One that needs another's network,
// or the host's, is left to `containers`.
std::unique_ptr<Backend> MakeFnCallBackend(ContainerHost& host, Backend& containers);

}  // namespace dsec::backend
