// A node's side of being in a cluster.

#pragma once

#include <optional>
#include <string>

#include "base/notify.h"
#include "cluster/node/node.h"

namespace dsec {

struct JoinPlan {
  ClientOptions gateway;
  NodeContact contact;
  std::string allocation;  // The Slurm job that the node is, if any.
  // How long it goes on without a gateway. If empty, for ever.
  std::optional<Duration> orphan_timeout;
};

class Membership {
 public:
  Membership(Node& node, const Home& home, JoinPlan plan, bool runs_code, Notify notify);

  // Sends heartbeats and follows the gateway's orders. Returns when the node has drained, and
  // throws when the gateway refuses its token or has been away for too long.
  void Keep();
  // Tells the gateway, which then need not wait to find out.
  void Leave();

 private:
  Orders Beat();
  void Follow(const Orders& orders);

  Node& node_;
  std::string shared_store_;
  JoinPlan plan_;
  Notify notify_;
  Transport gateway_;
  Heartbeat heartbeat_;
};

}  // namespace dsec
