// Runs the credential plug-in of a kubeconfig, by Kubernetes's ExecCredential protocol.

#pragma once

#include "cluster/kubernetes/kubeconfig.h"

namespace dsec::cluster {

struct PluginCredentials {
  std::string token;
  std::string client_certificates;
  std::string client_key;
  std::optional<double> expires;  // In seconds since 1970.
};

// Runs `plugin`, without a terminal, for the server of `access`. Throws kUnsupported.
PluginCredentials RunCredentialPlugin(const CredentialPlugin& plugin,
                                      const KubernetesAccess& access);

}  // namespace dsec::cluster
