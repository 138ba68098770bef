// The ids that a node gives its sandboxes, and how an ordinary user comes by them.

#pragma once

#include <cstdint>

namespace dsec::backend {

// Ids 0 to `count` - 1 in a sandbox are those from `first` where the node runs.
struct IdSpace {
  // Root's are above the ranges that useradd and systemd give out, and below 2^31, which some
  // programs mistake for negative.
  uint32_t first = 0x70010000;
  uint32_t count = 65536;
  // The node is root only of a user namespace, and so can mount neither layers nor FUSE.
  bool rootless = false;
  uint32_t first_on_host = first;

  static void Fields(auto& self, auto&& field) {
    field("first", self.first);
    field("count", self.count);
    field("rootless", self.rootless);
  }
};

// Unless this process is the host's root, it becomes root of a new user namespace. There it has its
// user's subordinate ids if newuidmap grants them, and otherwise its own id alone. The process must
// have no other threads yet.
IdSpace AcquireIds();

}  // namespace dsec::backend
