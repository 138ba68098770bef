#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "backends/cgroup_tree.h"
#include "backends/container/decoy_watch.h"
#include "backends/container/layer_mounts.h"
#include "backends/container/spawner.h"

namespace dsec::backend {

// What a node's containers share.
struct ContainerHost {
  const Path& state;
  const IdSpace& ids;
  const CgroupTree& cgroups;
  Spawner& spawner;
  LayerMounts& layers;
  DecoyWatch& decoys;
};

// `scaffold` is the folder that goes between the image and the changes.
std::unique_ptr<Sandbox> StartContainer(const ContainerHost& host, const Plan& plan,
                                        const std::string& scaffold);

}  // namespace dsec::backend
