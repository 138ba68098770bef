// A hard disk limit for a container's folders, through the project quotas of XFS and ext4.
// OverlayRoot uses it where the administrator has turned those on. Every function blocks.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"

namespace dsec::backend {

class ProjectQuota {
 public:
  // Returns why folders in `parent` cannot have a quota, if they cannot.
  static std::optional<std::string> FindObstacle(const Path& parent);
  // Removes the quotas of the folders directly in `parent`, which a killed node has left.
  static void Sweep(const Path& parent);

  // Limits all that is later created in the empty `folders`, which are on one filesystem.
  ProjectQuota(const std::vector<Path>& folders, Bytes limit);
  ProjectQuota(const ProjectQuota&) = delete;
  ProjectQuota& operator=(const ProjectQuota&) = delete;
  ~ProjectQuota();

  // Includes deleted files that are still in use.
  [[nodiscard]] Bytes Used() const;

 private:
  Path parent_;
  uint32_t project_;
};

}  // namespace dsec::backend
