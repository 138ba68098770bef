// The mounts of a container, as data.
//
// The spawner lives in a skeleton: a small mount namespace with ready-made /dev and /sys. Each
// container starts from a copy of it, so that its cost does not grow with the host's mounts.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backends/container/spawn_plan.h"

namespace dsec::backend {

struct MountStep {
  enum class Kind : uint8_t {
    kFolder,
    kFile,
    kDevice,        // Like `source`.
    kLink,          // To `source`.
    kFilesystem,    // A new one, of the type `source`.
    kBind,          // `source` and all that is mounted beneath it.
    kReadOnlyBind,  // The same, and nothing in it can be changed.
    kSeal,          // Makes `target`, and all that is mounted beneath it, read-only.
  };

  Kind kind;
  std::string target;  // Relative to the root that is being built.
  std::string source;
  uint64_t flags = 0;
  std::string options;
};

using MountPlan = std::vector<MountStep>;

// Both look at the host to leave out what its kernel does not have.
MountPlan SkeletonPlan(const IdSpace& ids);
MountPlan ContainerPlan();

// Applies `plan` to the current folder, a mount, which then becomes the root; the old one is gone.
void BecomeRoot(const MountPlan& plan, Pass pass = 0);

}  // namespace dsec::backend
