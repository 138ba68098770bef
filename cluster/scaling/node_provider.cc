#include "cluster/scaling/node_provider.h"

#include "cluster/scaling/kubernetes_provider.h"
#include "cluster/scaling/slurm_provider.h"

namespace dsec::cluster {

std::unique_ptr<NodeProvider> MakeNodeProvider(const NodeLaunchOptions& launch,
                                               const Notify& notify) {
  if (launch.settings.engine == NodeProviderKind::kKubernetes) {
    return std::make_unique<KubernetesProvider>(launch, notify);
  }
  return std::make_unique<SlurmProvider>(SlurmNodeJob{launch});
}

std::string TokenForNodes(const std::string& admin_token) {
  return "dsec-" + HexOf(Hasher().AddField("nodes").AddField(admin_token).Finish());
}

}  // namespace dsec::cluster
