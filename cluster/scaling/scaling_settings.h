// The [cluster] table of a manifest or of a gateway's configuration, which configures scaling.
// docs/cluster.md describes the keys.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/codec/toml.h"
#include "cluster/gateway/node_registry.h"
#include "cluster/kubernetes/kubernetes_settings.h"

namespace dsec::cluster {

enum class NodeProviderKind : uint8_t { kNone, kSlurm, kKubernetes };
constexpr auto Names(NodeProviderKind /*unused*/) {
  return std::array{"none", "slurm", "kubernetes"};
}

struct ScalingSettings {
  NodeProviderKind engine = NodeProviderKind::kNone;
  std::string partition;
  std::string burst_partition;
  int max_nodes = 1;
  std::vector<std::string> sbatch_args;
  int sandboxes_per_core = 4;
  int gpus_per_node = 0;
  Duration idle_timeout = 1min;
  Duration node_timeout = kDefaultNodeTimeout;
  Duration orphan_timeout = 2min;
  std::string listen = "0.0.0.0:0";  // For a private gateway.
  std::string advertise;
  Path program;  // The dsec program that Slurm runs. If empty, the running executable.
  KubernetesSettings kubernetes;

  static ScalingSettings Of(const std::optional<Toml>& table);
};

}  // namespace dsec::cluster
