#pragma once

#include <map>
#include <memory>

#include "base/semaphore.h"
#include "envspec/store/store.h"

namespace dsec {

// Keeps the images that a node's sandboxes run on in the store. An image is held once for all of
// them.
class ImageHolds {
 public:
  ImageHolds(Store& store, Holder holder) : store_(store), holder_(std::move(holder)) {}

  // Held for as long as the result lives, and a moment longer.
  std::shared_ptr<const Image> Hold(const Digest& image);
  // Lets go of those that nobody has used since the last call.
  void ReleaseUnused();

 private:
  struct Held {
    Holder holder;
    Semaphore turn;
    std::optional<Image> image;
    bool recent = true;
  };

  Store& store_;
  Holder holder_;
  std::map<Digest, std::shared_ptr<Held>> held_;
};

}  // namespace dsec
