// The range of user and group ids that a node gives its sandboxes, and how a node without root
// obtains that range. The node acquires it at startup, and the backends map it into each sandbox.

#pragma once

#include <cstdint>

namespace dsec::backend {

// Ids 0 to `count` - 1 in a sandbox map to the ids from `first` in the node's user namespace.
struct SandboxIdRange {
  // The defaults are for a node that runs as root. They lie above the ranges that useradd and
  // systemd give to users and containers. Some programs treat an id from 2^31 as negative, so a
  // sandbox has no such id, and its first 268 million ids are below that on the host too.
  uint32_t first = 0x70010000;
  uint32_t count = 1U << 31U;
  // The node is root only of a user namespace, and so cannot mount EROFS.
  bool rootless = false;
  uint32_t first_on_host = first;

  // The attribute that marks a folder of an overlay's layer as hiding the lower layers.
  [[nodiscard]] const char* opaque_mark() const {
    return rootless ? "user.overlay.opaque" : "trusted.overlay.opaque";
  }

  static void Fields(auto& self, auto&& field) {
    field("first", self.first);
    field("count", self.count);
    field("rootless", self.rootless);
  }
};

// Unless this process is the host's root, it becomes root of a new user namespace. That namespace
// has the user's subordinate ids if newuidmap grants them, and otherwise only the user's own id.
// The process must have no other threads yet.
SandboxIdRange AcquireSandboxIds();

}  // namespace dsec::backend
