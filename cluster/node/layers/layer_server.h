// A FUSE server that presents the layers of a shared store, and fetches their data on demand. It
// has each layer as an EROFS file, for a kernel to mount, and as a folder, for a node that cannot
// mount EROFS. LayerProvider starts it as `dsec node serve-layers`.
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

// A layer's EROFS file is named by the hex digits of its digest. Its folder has this extension too.
inline constexpr const char* kTreeExtension = ".tree";
// This file has a JSON map from those digits to LayerReadHealth. A failure appears there before the
// failed read returns.
inline constexpr const char* kReadStatsFile = "trouble";
inline constexpr int kFuseDescriptor = 3;
// A file with the node's SandboxIdRange, which gives the owners in the folders.
inline constexpr int kSandboxIdsDescriptor = 4;

// Serves until stdin is closed.
[[noreturn]] void ServeLayers(const Home& home);

}  // namespace dsec::cluster
