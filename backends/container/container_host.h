// What a node's containers share, those of FnCall included.

#pragma once

#include <string>

#include "backends/backend.h"
#include "backends/cgroup_tree.h"
#include "backends/container/decoy_watch.h"
#include "backends/container/layer_mounts.h"
#include "backends/container/spawner.h"

namespace dsec::backend {

// It moves the process into a private mount namespace, so that its mounts vanish with it however
// it ends, and changes its current folder. It must be made before the process has other threads.
class ContainerHost {
 public:
  // `state` is the node's own folder.
  ContainerHost(const Path& state, const IdSpace& ids, const CgroupTree& cgroups);

  // Lowers the limits that this host cannot give, and says so. Throws if it cannot run `plan`.
  std::vector<Capability> Fit(Plan& plan) const;
  // Those that no cgroup enforces.
  [[nodiscard]] ProcessLimits ProcessLimitsOf(const Limits& limits) const;
  [[nodiscard]] std::vector<Capability> Capabilities() const;

  Spawner& SpawnerFor(Qos qos) { return ShunsSiblings(qos) ? best_effort_spawner_ : spawner_; }
  [[nodiscard]] bool ShunsSiblings(Qos qos) const {
    return has_core_scheduling_ && qos == Qos::kBestEffort;
  }
  // The folder that goes between an image and the changes.
  [[nodiscard]] const std::string& ScaffoldFor(const Plan& plan) const {
    return plan.unconfined_network ? unconfined_scaffold_ : confined_scaffold_;
  }

  [[nodiscard]] const IdSpace& ids() const { return ids_; }
  [[nodiscard]] const CgroupTree& cgroups() const { return cgroups_; }
  // A container holds several times its share of descriptors while it starts.
  Semaphore& starting() { return starting_; }
  LayerMounts& layers() { return layers_; }
  DecoyWatch& decoys() { return decoys_; }

 private:
  // A tmpfs for mount points, which is the current folder while it lives.
  class MountFolder {
   public:
    explicit MountFolder(Path path);
    MountFolder(const MountFolder&) = delete;
    MountFolder& operator=(const MountFolder&) = delete;
    ~MountFolder();

   private:
    Path path_;
  };

  IdSpace ids_;
  const CgroupTree& cgroups_;
  bool has_core_scheduling_;
  MountFolder mounts_;
  std::string confined_scaffold_;
  std::string unconfined_scaffold_;
  Spawner spawner_;
  Spawner best_effort_spawner_;
  LayerMounts layers_;
  DecoyWatch decoys_;
  Semaphore starting_{16};
  FiberGroup upkeep_;
};

}  // namespace dsec::backend
