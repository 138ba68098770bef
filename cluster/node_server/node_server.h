// The main loop of `dsec node serve`. It creates the Node, listens for requests, joins a cluster if
// asked to, and shuts down.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "base/logging/log_file.h"
#include "cluster/compat/run_code/run_code_settings.h"
#include "cluster/node_server/heartbeat_sender.h"
#include "sdk/server/token_listener.h"

namespace dsec::cluster {

enum class NodeExitPolicy : uint8_t {
  kUntilStopped,
  kWhileNeeded,  // The node exits soon after its last sandbox and its last client are gone.
};

struct NodeServerOptions {
  NodeOptions node;
  Path log_file;
  NodeExitPolicy lifetime = NodeExitPolicy::kUntilStopped;
  // A TCP listener in addition to the home's Unix socket. For kUntilStopped only.
  std::optional<TokenListener> listener;
  Digest token;  // The digest of the token that `listener` requires.
  std::optional<JoinOptions> join;
  std::optional<run_code::RunCodeOptions> run_code;
  // Serves E2B's API on `listener`. It is the path of the dsec program, which builds templates.
  std::optional<Path> e2b_program;
};

// `trial` describes the test sandbox that the /run_code service started. It is null if the node
// does not serve /run_code.
using NodeReadyCallback = std::function<void(const NodeInfo& node, const SandboxInfo* trial)>;

// Runs the node, on a fiber, until it is stopped, cancelled, drained or no longer needed. Throws
// kConflict if another node already serves the home. It opens `log` once it has locked the home,
// and starts to listen once the node is ready.
void ServeNode(NodeServerOptions& options, LogFile& log, const NodeReadyCallback& ready,
               const Notify& notify);

}  // namespace dsec::cluster
