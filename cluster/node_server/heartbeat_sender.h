// Keeps a node in a cluster: it sends heartbeats to the gateway and acts on the replies.
// node_server.cc runs it for a node that was started with --join.

#pragma once

#include <optional>
#include <string>

#include "base/notify.h"
#include "cluster/node/node.h"

namespace dsec::cluster {

struct JoinOptions {
  ClientOptions gateway;
  NodeContact contact;
  std::string
      allocation;  // The id of the Slurm job, or the name of the pod, that runs the node, if any.
  // How long the node keeps running while it cannot reach a gateway. If unset, there is no limit.
  std::optional<Duration> orphan_timeout;
  // How long a node that is asked to stop waits for its sandboxes to move away.
  Duration drain_timeout = 1min;
};

class HeartbeatSender {
 public:
  HeartbeatSender(Node& node, const Home& home, JoinOptions options, bool runs_code, Notify notify);

  // Sends heartbeats and applies the replies. Returns when the node has drained. Throws if the
  // gateway rejects the token or is unreachable for `orphan_timeout`.
  void RunLoop();
  // Tells the gateway that the node is leaving, so that the gateway need not wait for a timeout.
  void Leave();

 private:
  HeartbeatReply SendHeartbeat();
  void ApplyReply(const HeartbeatReply& reply);

  Node& node_;
  std::string shared_store_;
  JoinOptions options_;
  Notify notify_;
  Transport gateway_;
  Heartbeat heartbeat_;
};

}  // namespace dsec::cluster
