// Measures how much disk space a running container uses, for Container::DiskUsed.

#pragma once

#include <optional>

#include "base/os/file.h"

namespace dsec::backend {

// Even an empty file takes an inode, and the host has only so many.
inline constexpr Bytes kMinBytesPerFile = KiB(4);

// The name of a writable layer's folder ends with this.
inline constexpr const char* kUpperFolderSuffix = "-upper";

// Examines a link in /proc, if it leads to a deleted file of an overlay.
std::optional<struct stat> StatIfDeleted(const Path& link);

// Returns the size of the writable layer `upper`, plus the deleted files that the processes in
// `proc` hold open. They may change the layer meanwhile. Stops counting above `stop_above`. A tree
// that is too deep to walk counts as above it, since it could hide any amount of data. Blocks.
Bytes MeasureDiskUsage(const Path& upper, const Path& proc, Bytes stop_above);

}  // namespace dsec::backend
