#pragma once

#include "envspec/store/store.h"

namespace dsec {

struct Collection {
  Bytes before;
  Bytes after;
  int64_t layers = 0;  // How many were removed.

  static void Fields(auto& self, auto&& field) {
    field("before", self.before);
    field("after", self.after);
    field("layers_removed", self.layers);
  }
};

// Removes, least recently used first, what only the build cache keeps, and then fetched chunks,
// until the store is within `budget` or has nothing more to spare. A layer of a named image, or one
// that a job, a node or a build holds, is never removed. Blocks.
Collection CollectGarbage(Store& store, Bytes budget);

}  // namespace dsec
