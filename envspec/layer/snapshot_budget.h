// Decides, for the node's snapshots, which of a sandbox's changes go into a layer. A layer cannot
// hold everything that a sandbox can create, such as a path of 6,000 bytes. That is an error only
// for the paths that the caller requires. Any other path is left out, and never takes space from a
// required path.

#pragma once

#include <string>
#include <string_view>

#include "base/os/glob.h"
#include "envspec/layer/file_tree.h"
#include "sdk/api/sandbox_lifecycle.h"

namespace dsec::envspec {

// The paths that a filter selects, and their parent folders. If the filter excludes a folder such
// as /tmp and the working directory is inside that folder, the working directory is still required.
class RequiredSnapshotPaths {
 public:
  RequiredSnapshotPaths(const PathFilter& filter, std::string_view workdir);

  [[nodiscard]] bool Include(std::string_view path) const;

 private:
  Globs keep_;
  Globs exclude_;
  Globs excluded_workdir_;
};

class SnapshotBudget {
 public:
  // By default every path is required.
  explicit SnapshotBudget(Bytes content_limit = LayerSizeBudget::kMaxContentSize,
                          const PathFilter& required = {}, std::string_view workdir = "/");

  // Returns false if `entry` is to be left out, with everything beneath it. An entry that is not
  // required may lose its extended attributes instead. Throws kTooLarge for a required entry.
  bool Admit(const std::string& path, TreeEntry& entry, bool is_hard_link);

 private:
  RequiredSnapshotPaths required_paths_;
  LayerSizeBudget required_;
  LayerSizeBudget optional_;
  bool has_left_out_ = false;
};

}  // namespace dsec::envspec
