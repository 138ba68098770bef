#pragma once

#include "base/file.h"

namespace dsec::backend {

// The disk space of a writable layer that the processes in `proc` are changing meanwhile, with the
// deleted files that they hold open. Stops counting once past `enough`. A tree too deep to walk
// counts as past it, since anything could hide there. Blocks.
Bytes MeasureDiskUsage(const Path& upper, const Path& proc, Bytes enough);

}  // namespace dsec::backend
