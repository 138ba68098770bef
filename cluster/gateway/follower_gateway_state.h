// The ClusterStateProvider of a follower gateway (`dsec cluster serve --join`): a copy of the first
// gateway's state that is refreshed every second.
//
// While the first gateway is unreachable, the follower keeps using its copy. Existing sandboxes
// then still work, and new ones can be created from images that the follower has already seen.

#pragma once

#include "cluster/gateway/cluster_state_provider.h"
#include "sdk/client/transport.h"

namespace dsec::cluster {

class FollowerGatewayState final : public ClusterStateProvider {
 public:
  // Returns once the first gateway has answered.
  FollowerGatewayState(const ClientOptions& first, const Notify& notify);

  void RunLoop() override;
  std::shared_ptr<const AuthorizedImage> AuthorizeImage(const ProjectName& project,
                                                        const std::string& image,
                                                        const std::vector<Digest>& layers) override;
  NodeRegistry& registry() override { return registry_; }
  [[nodiscard]] const std::string& cluster() const override { return cluster_; }

  // Copies the first gateway's state now.
  void Refresh();

 private:
  FollowerGatewayState(const ClientOptions& first, ClusterView view, const Notify& notify);
  void Adopt(ClusterView view);

  Transport first_;
  Notify notify_;
  std::string cluster_;
  NodeRegistry registry_;
  Semaphore refreshing_;
  bool is_first_unreachable_ = false;
  std::map<std::pair<std::string, std::string>,
           std::pair<std::shared_ptr<const AuthorizedImage>, Deadline>>
      authorized_images_;
};

}  // namespace dsec::cluster
