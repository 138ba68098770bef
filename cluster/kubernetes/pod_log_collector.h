// Copies the log of each node's pod to a file while the pod runs, because Kubernetes deletes a
// pod's log with the pod. `dsec logs --nodes` reads the files.

#pragma once

#include <set>

#include "base/fiber/fiber.h"
#include "cluster/kubernetes/kubernetes_client.h"

namespace dsec::cluster {

// A failure to copy a log is logged, and never thrown.
class PodLogCollector {
 public:
  PodLogCollector(KubernetesClient& client, Path folder);

  // Starts copying in the background, unless that is under way or has just failed.
  void Follow(const std::string& pod);
  // Copies the rest of the log of a pod that has ended, and writes `reason` to OutputOf(pod).
  void Finish(const std::string& pod, const std::string& reason);
  [[nodiscard]] Path OutputOf(const std::string& pod) const { return folder_ / (pod + ".out"); }
  // Removes the files of ended pods, except for the newest `kept`. Pods in `running` keep theirs.
  void RemoveOldLogs(const std::set<std::string>& running, size_t kept) const;

 private:
  bool Copy(const std::string& pod, KubernetesClient::LogEnd end);

  KubernetesClient& client_;
  Path folder_;
  std::set<std::string> followed_;
  FiberGroup following_;
};

}  // namespace dsec::cluster
