// Layers as folders, for a node that cannot mount them. Every call blocks, and is safe from any
// thread.

#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "backends/id_space.h"
#include "envspec/store/layer_store.h"

namespace dsec {

class UnpackedLayers {
 public:
  UnpackedLayers(LayerStore& layers, const backend::IdSpace& ids, const Path& scratch, Path state);

  // A layer of an image, which is unpacked once for all nodes of the machine.
  std::shared_ptr<const Path> Lasting(const Digest& layer);
  // One that goes with its last user.
  std::shared_ptr<const Path> Passing(const Digest& layer);
  // Removes the lasting ones that the store does not have and no node uses.
  void Trim();

 private:
  void Unpack(const Digest& layer, const Path& folder);

  LayerStore& layers_;
  backend::IdSpace ids_;
  Path lasting_;
  Path state_;
  std::mutex mutex_;
  std::map<Digest, std::weak_ptr<const Path>> in_use_;
};

}  // namespace dsec
