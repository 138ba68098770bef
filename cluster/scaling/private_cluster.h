// The temporary cluster that the CLI starts for one job, if the job's manifest names an engine in
// its [cluster] table.

#pragma once

#include "cluster/gateway/gateway.h"
#include "cluster/scaling/scaler.h"

namespace dsec::cluster {

// Runs a gateway in this process, on fibers, and gets nodes from the engine until it is destroyed.
//
// The gateway uses the home's own store, so a job's checkpoints and final changes are stored as a
// local job's are. `folder` keeps the gateway's TLS key and port. If the process is killed, the
// next process with that folder reconnects to the nodes and their sandboxes, unless they have timed
// out.
class PrivateCluster {
 public:
  PrivateCluster(const Home& home, const Path& folder, const Path& node_logs,
                 const ScalingSettings& settings, const Notify& notify);
  PrivateCluster(const PrivateCluster&) = delete;
  PrivateCluster& operator=(const PrivateCluster&) = delete;
  ~PrivateCluster();

  [[nodiscard]] ClientOptions client() const {
    return {.url = local_listener_.url().Text(), .token = token_};
  }

 private:
  std::string host_;
  TlsIdentity identity_;
  std::string token_;
  FirstGatewayState cluster_state_;
  Gateway gateway_;
  TokenListener node_listener_;
  TokenListener local_listener_;
  std::unique_ptr<NodeProvider> provider_;
  Scaler scaler_;
  FiberGroup serving_;
  FiberGroup scaling_;
};

// The host name at which nodes reach a gateway that listens at `listen`.
std::string AdvertisedHost(const std::string& listen, const ScalingSettings& settings);

}  // namespace dsec::cluster
