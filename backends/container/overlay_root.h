// The root filesystem of a container or of an FnCall interpreter: an overlay of the image's layers
// and a writable folder.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/container/container_host.h"
#include "backends/disk/disk_usage.h"
#include "backends/disk/project_quota.h"

namespace dsec::backend {

// Where a writable layer is stored.
enum class WritableLayerLocation : uint8_t { kDisk, kMemory };

// Keeps the layers mounted and owns the writable folder. Mount and the destructor block.
class OverlayRoot {
 public:
  explicit OverlayRoot(WritableLayerLocation storage);
  OverlayRoot(const OverlayRoot&) = delete;
  OverlayRoot& operator=(const OverlayRoot&) = delete;
  ~OverlayRoot();

  // Returns the overlay as a detached mount.
  Fd Mount(ContainerHost& host, const SandboxPlan& plan);

  // Whether a layer in the plan's `changes` has an entry at `path`, or a non-folder above it.
  [[nodiscard]] bool HasChanged(const std::string& path) const;
  // Relative to the node's working directory.
  [[nodiscard]] std::string upper() const { return prefix_ + kUpperFolderSuffix; }
  // Whether the kernel refuses writes past the plan's disk limit.
  [[nodiscard]] bool has_hard_limit() const { return quota_ || !own_tmpfs_.empty(); }
  // Requires has_hard_limit(). The result is at most the limit. Blocks.
  [[nodiscard]] Bytes UsedOfHardLimit() const;

 private:
  [[nodiscard]] std::string work() const { return prefix_ + "-work"; }
  void MountOwnTmpfs();

  WritableLayerLocation storage_;
  std::string prefix_;
  Bytes limit_;
  std::string own_tmpfs_;  // Its mount point, if there is one.
  std::optional<ProjectQuota> quota_;
  std::vector<LayerMounts::Mount> image_;
  std::vector<LayerMounts::Mount> changes_;
};

}  // namespace dsec::backend
