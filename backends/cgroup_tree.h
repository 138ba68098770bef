// The group that caps all of a node's sandboxes together. It lies beneath the node's own group,
// and the node is not in it. The node holds a lock on it, and sweeps only unlocked ones.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/cgroup.h"
#include "base/lock.h"
#include "sdk/node_info.h"
#include "sdk/runtime.h"

namespace dsec::backend {

class CgroupTree {
 public:
  // `state` is the node's locked folder. The groups' names are recorded there before they exist.
  // The process must not have started any other yet.
  explicit CgroupTree(const Path& state);
  CgroupTree(const CgroupTree&) = delete;
  CgroupTree& operator=(const CgroupTree&) = delete;
  ~CgroupTree();

  // Removes the groups of the dead node that owned `state`.
  static void Sweep(const Path& state);

  // Whether this is cgroup version 2 and our group is not ours to divide: others share it, or it is
  // a systemd unit without delegation.
  static bool NeedsOwnGroup();

  // At normal priority, whatever the limits say. Blocks.
  [[nodiscard]] std::unique_ptr<Cgroup> Create(const Limits& limits) const;

  // The most that one sandbox may have: less than all, so that it meets its own limit first.
  [[nodiscard]] Bytes largest_memory() const { return {memory_.count / 10 * 9}; }
  [[nodiscard]] int most_pids() const { return pids_ / 2; }
  [[nodiscard]] bool Has(Controller controller) const { return parent_->Has(controller); }
  // Of all sandboxes together. The first blocks.
  [[nodiscard]] Bytes WorkingSet() const { return parent_->WorkingSet(); }
  [[nodiscard]] Bytes memory() const { return memory_; }
  [[nodiscard]] std::vector<Capability> Capabilities() const;

 private:
  void Delegate(CgroupFolders& own, const std::string& name);

  Path own_;   // Version 2: the group that we started in,
  Path leaf_;  // and the one that we moved to.
  std::string enabled_;
  std::vector<Lock> locks_;
  std::unique_ptr<Cgroup> parent_;
  Bytes memory_;
  int pids_ = 0;
  int cores_;
};

}  // namespace dsec::backend
