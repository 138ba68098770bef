#pragma once

#include <string>

#include "base/file.h"

namespace dsec {

// The folder of local state.
struct Home {
  Path root;
  Path config;  // $DSEC_CONFIG; see config.h.

  // $DSEC_HOME, or dsec in $XDG_DATA_HOME.
  static Home FromEnvironment();

  [[nodiscard]] Path database() const { return root / "jobs.db"; }
  [[nodiscard]] Path store() const { return root / "store"; }
  // Machines that share a home each have a node of their own.
  [[nodiscard]] Path socket() const;
  [[nodiscard]] Path node_lock() const { return socket().replace_extension(".lock"); }
  [[nodiscard]] Path node_log() const { return socket().replace_extension(".log"); }
};

std::string HostName();

}  // namespace dsec
