// The options of `dsec node serve`, and their conversion to a node server's settings. Used by
// node.cc, and by `dsec gc` to find the scratch folder.

#pragma once

#include "cli/commands/listen_options.h"
#include "cluster/node_server/node_server.h"

namespace dsec::cli {

struct NodeServeArguments {
  ListenOptions listen;
  std::string join;
  std::string advertise;
  std::string orphan_timeout;
  std::string drain_timeout;
  std::string name;
  std::vector<std::string> backends;
  std::string run_code;
  bool e2b = false;
  std::vector<std::string> overrides;
  bool is_private = false;      // Started by a client, which reads our output until we close it.
  bool in_scope = false;        // Already detached, and in the cgroup of a systemd scope.
  bool temporary_home = false;  // Use a home on the local disk, and delete it on exit.
  bool in_pod = false;          // The main process of the Kubernetes pod that `name` names.

  void Declare(CommandLine command);
  // Returns `argv`, followed by the `dsec node serve` command line that has these options.
  [[nodiscard]] std::vector<std::string> AppendedTo(std::vector<std::string> argv) const;
};

// Validates the options, binds the port, and returns the server's settings. With --passing-home,
// also creates the temporary home and stores it in `temporary_home`.
cluster::NodeServerOptions MakeNodeServerOptions(const NodeServeArguments& options,
                                                 std::optional<ScratchFolder>& temporary_home);

// The folder in which the nodes of `home` keep their working folders and their caches.
Path NodeScratchRoot(const Home& home);

}  // namespace dsec::cli
