// Puts GPUs and their driver in a running container, for Container::MountGpuFiles.

#pragma once

#include "backends/gpu/gpu_files.h"
#include "backends/host/sandbox_id_range.h"

namespace dsec::backend {

// All containers share one read-only /dev, so this covers it with a new one that has its entries
// and `files`. `container` is a pidfd. Nothing may run in the container meanwhile.
void ReplaceDevFolder(int container, const GpuFiles& files, const SandboxIdRange& ids);

}  // namespace dsec::backend
