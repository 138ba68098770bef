// What one sandbox gets of the host's GPUs. The node makes the list, and the container backend
// mounts it. All of it goes in the sandbox's /dev, so that none of it can end up in a snapshot.

#pragma once

#include <map>
#include <string>

#include "base/os/file.h"

namespace dsec::backend {

// These two are within /dev. Every container has the library folder, if only empty, because a warm
// Python's loader would remember that it was missing.
inline constexpr const char* kGpuLibraryFolder = ".gpu/lib";
inline constexpr const char* kGpuProgramFolder = ".gpu/bin";

// The keys are paths within the sandbox's /dev.
struct GpuFiles {
  std::map<std::string, Path> device_nodes;
  std::map<std::string, Path> driver_files;
  std::map<std::string, std::string> symlinks;
};

}  // namespace dsec::backend
