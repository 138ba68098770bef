// A client of the objects in one namespace of Kubernetes's API. It runs on fibers.

#pragma once

#include <functional>

#include "base/codec/json.h"
#include "base/fiber/semaphore.h"
#include "cluster/kubernetes/credential_plugin.h"

namespace dsec::cluster {

struct KubernetesResource {
  std::string_view api;
  std::string_view name;
};

inline constexpr KubernetesResource kPods{"/api/v1", "pods"};
inline constexpr KubernetesResource kSecrets{"/api/v1", "secrets"};
inline constexpr KubernetesResource kEvents{"/api/v1", "events"};
inline constexpr KubernetesResource kBatchJobs{"/apis/batch/v1", "jobs"};

// Requests are retried for a few seconds while the server is unreachable or overloaded. A failure
// throws Kubernetes's own message, as kNotFound, kConflict or else kUnsupported.
class KubernetesClient {
 public:
  // An empty `name_space` means the default of `access`.
  KubernetesClient(KubernetesAccess access, const std::string& name_space);

  // Returns the object as the server has stored it.
  Json Create(const KubernetesResource& resource, const Json& object);
  // Applies a JSON merge patch, and returns the changed object.
  Json Patch(const KubernetesResource& resource, const std::string& name, const Json& patch);
  // `selector` is a parameter such as "labelSelector=app=x".
  std::vector<Json> List(const KubernetesResource& resource, const std::string& selector);
  // Also deletes what the object owns. An object that is already gone is no error.
  void Delete(const KubernetesResource& resource, const std::string& name);

  enum class LogEnd : uint8_t { kNow, kWhenContainerExits };
  // Passes the container's output to `on_text`, from its start.
  void ReadLog(const std::string& pod, const std::string& container, LogEnd end,
               const std::function<void(std::string_view)>& on_text);

  // The server's clock at its latest response, in seconds since 1970. The times in objects must be
  // compared with this, since this machine's clock may differ.
  [[nodiscard]] double server_time() const { return server_time_; }

 private:
  [[nodiscard]] std::string UrlOf(const KubernetesResource& resource,
                                  const std::string& name = "") const;
  void Authenticate(WebRequest& request);
  WebResponse SendOnce(WebRequest request);
  WebResponse SendWithRetries(const WebRequest& request);
  [[nodiscard]] Error FailureOf(const WebResponse& response) const;
  Json Call(const WebRequest& request);

  KubernetesAccess access_;
  std::string namespace_;
  WebClient web_;
  Semaphore plugin_turn_{1};
  std::optional<PluginCredentials> plugin_credentials_;
  double server_time_ = 0;
};

}  // namespace dsec::cluster
