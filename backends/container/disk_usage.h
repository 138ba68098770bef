#pragma once

#include <sys/types.h>

#include <vector>

#include "base/file.h"

namespace dsec::backend {

// The disk space of a writable layer that `processes` are changing meanwhile, with the deleted
// files that they hold open. Stops counting once past `enough`. A tree too deep to walk counts as
// past it, since anything could hide there. Blocks.
Bytes MeasureDiskUsage(const Path& upper, const std::vector<pid_t>& processes, Bytes enough);

}  // namespace dsec::backend
