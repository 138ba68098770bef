#pragma once

#include <memory>

#include "backends/container/container_host.h"

namespace dsec::backend {

// MicroVMs, and full VMs for plans with a disk. `state` is the node's own folder, and `templates`
// one on the same filesystem that the host's nodes share.
std::unique_ptr<Backend> MakeVmBackend(ContainerHost& host, Path state, Path templates);

}  // namespace dsec::backend
