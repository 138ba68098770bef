// Builds the pod that runs one node, and the contents of the Secret that all such pods read.
// KubernetesProvider creates them. docs/kubernetes.md gives the reason for each privilege.

#pragma once

#include "base/codec/json.h"
#include "base/process/child_process.h"
#include "cluster/kubernetes/kubernetes_settings.h"

namespace dsec::cluster {

inline constexpr const char* kNodePodPrefix = "dsec-node-";
inline constexpr const char* kNodeContainerName = "node";

struct NodePodTemplate {
  KubernetesSettings settings;
  std::string gateway_url;
  Duration orphan_timeout{};
  // These three reach the pod through the Secret.
  Environment variables;
  std::string trusted;  // The certificates with which the node verifies the gateway.
  std::string config;   // The text of config.toml.

  // Each key of the Secret, with its value in base64.
  [[nodiscard]] std::map<std::string, std::string> SecretData() const;
  // The pod has no owner yet, and only the user's labels.
  [[nodiscard]] Json Pod(const std::string& name, const PodPlacement& placement,
                         const std::string& secret) const;
};

// Whether the user has given the node's container a volume that contains `path`.
bool MountsVolumeAt(const KubernetesSettings& settings, const Path& path);

}  // namespace dsec::cluster
