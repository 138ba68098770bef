#pragma once

#include <memory>

#include "backends/container/container_host.h"

namespace dsec::backend {

// Containers of our own making: namespaces, an overlay root, seccomp and cgroups.
std::unique_ptr<Backend> MakeContainerBackend(ContainerHost& host);

}  // namespace dsec::backend
