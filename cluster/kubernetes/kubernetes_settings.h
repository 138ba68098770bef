// The [cluster.kubernetes] table of a manifest or of a gateway's configuration. docs/kubernetes.md
// describes the keys.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/codec/toml.h"

namespace dsec::cluster {

// The size of a pool's pods, and the machines on which they may run.
struct PodPlacement {
  std::map<std::string, std::string> resources = {{"cpu", "4"}, {"memory", "8Gi"}};
  std::map<std::string, std::string> node_selector;
  std::string tolerations = "[]";  // In JSON.
};

struct KubernetesSettings {
  std::string image;
  std::string context;
  std::string name_space;
  PodPlacement main;
  std::optional<PodPlacement> burst;
  Duration burst_after = 30s;
  std::vector<std::string> image_pull_secrets;
  std::vector<std::string> env_secrets;
  std::string service_account;
  bool privileged = false;
  Duration grace_period = 2min;
  Duration pending_timeout = 5min;
  // JSON objects that are merged into the pod and into its container.
  std::string extra_pod = "{}";
  std::string extra_container = "{}";

  // `gpus` is the value of cluster.gpus_per_node.
  static KubernetesSettings Of(const Toml& table, int gpus);
};

}  // namespace dsec::cluster
