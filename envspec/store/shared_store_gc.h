// Lists and removes the names of images in the shared store, and deletes what is no longer used
// there. shared_store_lease.h explains why that is safe while jobs run. Every function blocks.

#pragma once

#include <vector>

#include "envspec/store/image_store.h"

namespace dsec::envspec {

std::vector<NamedImage> ListSharedNames(SharedStore& shared);

// Removes every version if `name` has no version. Throws kNotFound.
void RemoveSharedName(SharedStore& shared, const ImageName& name);

struct SharedGcOptions {
  // Nothing is deleted that was written, or that a machine depended on, within this time.
  Duration min_age{};
  bool is_dry_run = false;
};

struct SharedGcResult {
  int64_t images = 0;
  int64_t layers = 0;
  Bytes freed;
  int64_t recent_layers = 0;  // Those without a name that stay, as they are new or in use.

  static void Fields(auto& self, auto&& field) {
    field("images_removed", self.images);
    field("layers_removed", self.layers);
    field("bytes_removed", self.freed);
    field("recent_layers_kept", self.recent_layers);
  }
};

// Deletes the images that have no name, and the layers that no remaining image has. It never
// touches a cluster's annex. Throws kConflict if another collection is running.
SharedGcResult CollectSharedGarbage(SharedStore& shared, const SharedGcOptions& options);

}  // namespace dsec::envspec
