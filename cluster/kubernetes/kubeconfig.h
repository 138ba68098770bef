// Finds the API server and the user's credentials where kubectl does: in the files of $KUBECONFIG,
// in ~/.kube/config, or else in the service account of the pod in which this process runs.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/net/web_client.h"
#include "base/process/child_process.h"

namespace dsec::cluster {

// A program that prints short-lived credentials, such as `aws eks get-token`.
struct CredentialPlugin {
  std::string api_version;
  std::vector<std::string> argv;
  Environment variables;
  std::string install_hint;
  bool wants_cluster_info = false;
};

struct KubernetesAccess {
  std::string server;  // A URL without a final slash.
  std::string proxy;
  WebTlsOptions tls;
  std::string tls_server_name;  // As in WebRequest.
  std::string default_namespace;
  std::string token;
  Path token_file;  // Its token is replaced from time to time.
  std::optional<CredentialPlugin> plugin;
  std::vector<std::string> impersonation_headers;
};

inline constexpr const char* kServiceAccountFolder =
    "/var/run/secrets/kubernetes.io/serviceaccount";

// An empty `context` means the current context. Throws kInvalid.
KubernetesAccess FindKubernetesAccess(const std::string& context,
                                      const Environment& environment = CurrentEnvironment(),
                                      const Path& service_account = kServiceAccountFolder);

}  // namespace dsec::cluster
