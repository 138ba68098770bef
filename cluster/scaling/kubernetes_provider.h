// The NodeProvider that runs each node as a pod. The pods are identified by a label, so a restarted
// gateway finds them again.

#pragma once

#include "cluster/kubernetes/node_pod.h"
#include "cluster/kubernetes/pod_lease.h"
#include "cluster/kubernetes/pod_log_collector.h"
#include "cluster/kubernetes/pod_status.h"
#include "cluster/scaling/node_provider.h"

namespace dsec::cluster {

class KubernetesProvider final : public NodeProvider {
 public:
  KubernetesProvider(const NodeLaunchOptions& launch, const Notify& notify);

  RequestedMachine Request(NodePool pool) override;
  std::vector<RequestedMachine> List() override;
  void ReleaseIfPending(const std::string& id) override;
  void ReleaseAll() override;
  int EstimateCoresPerMachine() override;
  // Only the scheduler knows, so every pod tries the main pool first.
  int64_t CountRoomInMainPool() override { return INT64_MAX; }
  [[nodiscard]] std::string HintForFailedNodes() const override;

 private:
  struct SeenPod {
    PodStatus::Stage stage = PodStatus::Stage::kUnscheduled;  // When it was last listed.
    Deadline pull_deadline = kNever;
  };

  [[nodiscard]] RequestedMachine MachineOf(const std::string& pod, NodePool pool) const;
  // Returns nothing for a pod that has ended.
  std::optional<RequestedMachine> Examine(const Json& pod);
  void DecideAboutPendingPod(const PodStatus& status, RequestedMachine& machine);
  std::string WithEvents(const std::string& pod, std::string reason);

  NodePodTemplate template_;
  std::string cluster_label_;
  KubernetesClient client_;
  PodLease lease_;
  PodLogCollector logs_;
  bool has_looked_for_lease_ = false;
  std::map<std::string, SeenPod> seen_;
};

}  // namespace dsec::cluster
