// The paths of the log files of nodes, gateways and runners. Used by the commands that run those
// processes, and by the commands in logs.cc that print the logs.

#pragma once

#include <string>

#include "sdk/config/home.h"

namespace dsec::cli {

// $DSEC_NODE_LOG if that is set, and otherwise the node's log in `home`.
Path NodeLogFile(const Home& home);
// The layer server is a separate process, so it has its own log file beside the node's.
Path LayerServerLogFile(const Home& home);
// The folder with the logs of the nodes that `dsec cluster serve` gets from `engine`.
Path GatewayNodeLogs(const Home& home, std::string_view engine);
Path RunnerLogFile(const Home& home, const std::string& job);

// Prints a server's message to standard error, and logs it.
void PrintAndLog(const std::string& message);

}  // namespace dsec::cli
