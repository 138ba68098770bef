// A FUSE server that presents partly downloaded layers as files, so that the kernel can mount them
// and fetch their data on demand. LayerProvider starts it as `dsec node serve-layers`.
//
// The server is a separate process. If it ran as threads of the node, a node that was killed while
// it waited for one of those files could never exit.

#pragma once

#include <map>
#include <string>

#include "base/units.h"
#include "sdk/config/home.h"

namespace dsec::cluster {

// The failures and the waiting time of one layer's reads.
struct LayerReadHealth {
  int64_t failures = 0;
  std::string cause;
  Duration waited{};  // The total time during which at least one read was in progress.

  static void Fields(auto& self, auto&& field) {
    field("failures", self.failures);
    field("cause", self.cause);
    field("waited", self.waited);
  }
};

// The filesystem has one file per layer, named by the hex digits of its digest. This extra file has
// a JSON map from those names to LayerReadHealth. A failure appears there before the failed read
// returns.
inline constexpr const char* kReadStatsFile = "trouble";
inline constexpr int kFuseDescriptor = 3;

// Serves until stdin is closed.
[[noreturn]] void ServeLayers(const Home& home);

}  // namespace dsec::cluster
