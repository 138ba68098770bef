// The ClusterStateProvider of the first gateway, which owns the cluster's database and store. `dsec
// cluster serve` and PrivateCluster create it, and first_gateway_routes.cc adapts HTTP to its
// operations.

#pragma once

#include "cluster/gateway/cluster_state_provider.h"
#include "cluster/gateway/projects/project_admin.h"

namespace dsec::cluster {

struct FirstGatewayOptions {
  Home home;    // Contains the store.
  Path folder;  // Contains the gateway's database.
  Digest admin;
  // The digests of optional tokens with the roles 'node' and 'view'. Like `admin`, they are not
  // stored.
  Digest nodes;
  Digest viewer;
  Duration node_timeout = kDefaultNodeTimeout;
  RootProjectHolderPrefix root_holder_naming = RootProjectHolderPrefix::kPrefixed;
};

// The caller of an operation must already have been checked for the roles of its route.
class FirstGatewayState final : public ClusterStateProvider {
 public:
  // Throws kConflict if another gateway is using `options.folder`.
  FirstGatewayState(const FirstGatewayOptions& options, const Notify& notify);

  void RunLoop() override;
  std::shared_ptr<const AuthorizedImage> AuthorizeImage(const ProjectName& project,
                                                        const std::string& image,
                                                        const std::vector<Digest>& layers) override;
  void HoldLayers(const envspec::HoldRequest& request) override;
  NodeRegistry& registry() override { return registry_; }
  [[nodiscard]] const std::string& cluster() const override { return cluster_; }

  // First waits for any holds that followers have postponed.
  void Release(const ProjectEntry& project, const Holder& holder);
  HeartbeatReply HandleHeartbeat(Heartbeat heartbeat);
  NodeStatus Drain(const DrainRequest& request);
  Supply RecordDemand(const AuthenticatedCaller& caller, const Demand& demand);
  ClusterView BuildClusterView(const AuthenticatedCaller& caller,
                               const ClusterViewRequest& request);
  Nothing RemoveProject(const AuthenticatedCaller& caller, const ProjectName& name);
  // Only a node may name a project other than its own. An empty `named` means the caller's.
  [[nodiscard]] StoreCaller StoreCallerOf(const AuthenticatedCaller& caller,
                                          const ProjectName& named) const;

  ProjectAdmin& project_admin() { return project_admin_; }
  ClusterStore& store() { return cluster_store_; }

 private:
  FileLock lock_;
  Home home_;
  Duration node_timeout_;
  Database database_;
  std::string cluster_;
  ProjectAdmin project_admin_;
  ClusterStore cluster_store_;
  NodeRegistry registry_;
  Deadline holds_expected_until_;
};

}  // namespace dsec::cluster
