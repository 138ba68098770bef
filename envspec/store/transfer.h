// Whole images to and from the shared store. Both block.

#pragma once

#include "envspec/store/store.h"

namespace dsec {

struct Transferred {
  std::string name;
  Digest digest;
  int64_t layers = 0;  // Those that the other side lacked,
  Bytes size;          // and their size.

  static void Fields(auto& self, auto&& field) {
    field("name", self.name);
    field("digest", self.digest);
    field("layers_copied", self.layers);
    field("bytes_copied", self.size);
  }
};

// The name, if there is one, comes last, so that it never leads to an image that is not whole.
Transferred Push(Store& store, const Digest& image, const std::optional<ImageName>& name);

// What `reference` means there now, whatever it means here.
Transferred Pull(Store& store, const std::string& reference);

}  // namespace dsec
