// The parent cgroup that caps all of a node's sandboxes together. Backends create each sandbox's
// cgroup in it, and the node's admission reads its usage. It lies below the node's own cgroup and
// does not contain the node. The node holds a lock on it, so an unlocked one belongs to a dead node
// and may be removed.

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/host/cgroup.h"
#include "backends/host/cgroup_delegation.h"
#include "base/process/file_lock.h"
#include "sdk/api/node_info.h"
#include "sdk/api/runtime.h"

namespace dsec::backend {

class CgroupTree {
 public:
  // `state` is the node's locked state folder, where the cgroups' paths are recorded before they
  // are created. This process must not have started any child process yet.
  explicit CgroupTree(const Path& state);

  // Removes the groups of the dead node that owned `state`.
  static void Sweep(const Path& state);

  // Creates a sandbox's cgroup. It has normal priority, whatever `limits.qos` says. Blocks.
  [[nodiscard]] std::unique_ptr<Cgroup> Create(const ResourceLimits& limits) const;

  // The limits for one sandbox. They are below the totals, so that it hits its own limit first.
  [[nodiscard]] Bytes max_sandbox_memory() const { return {memory_.count / 10 * 9}; }
  [[nodiscard]] int max_sandbox_pids() const { return pids_ / 2; }
  [[nodiscard]] bool Has(CgroupController controller) const { return parent_->Has(controller); }
  // The usage and limits of all sandboxes together. WorkingSet blocks.
  [[nodiscard]] Bytes WorkingSet() const { return parent_->WorkingSet(); }
  [[nodiscard]] uint64_t PidsUsed() const { return parent_->PidsUsed(); }
  [[nodiscard]] Bytes memory() const { return memory_; }
  [[nodiscard]] int pids() const { return pids_; }
  // The number of cores that the node may run on, or fewer if it is under a lower CPU quota.
  [[nodiscard]] int cores() const { return cores_; }
  // The cores that a sandbox with these limits can count on while the host is idle.
  [[nodiscard]] double CpusAvailableTo(const ResourceLimits& limits) const;
  [[nodiscard]] std::vector<Capability> Capabilities() const;

 private:
  void ComputeTotalLimits(const InheritedCgroupLimits& inherited);

  std::optional<CgroupDelegation> delegation_;  // Only in cgroup v2.
  std::vector<FileLock> locks_;
  std::unique_ptr<Cgroup> parent_;
  Bytes memory_;
  int pids_ = 0;
  int cores_ = 0;
};

}  // namespace dsec::backend
