// Unpacks layers into folders for LayerProvider, on a node that cannot mount them. Every
// method blocks, and is thread-safe.

#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "backends/host/sandbox_id_range.h"
#include "envspec/store/layer_store.h"

namespace dsec::cluster {

class UnpackedLayers {
 public:
  UnpackedLayers(envspec::LayerStore& layers, const backend::SandboxIdRange& ids,
                 const Path& scratch, Path state);

  // For an image's layer, which is unpacked once for all nodes on the machine.
  std::shared_ptr<const Path> UnpackShared(const Digest& layer);
  [[nodiscard]] bool HasShared(const Digest& layer) const {
    return exists(shared_folder_ / HexOf(layer));
  }
  // The folder is deleted when the last pointer to it is dropped.
  std::shared_ptr<const Path> UnpackTemporary(const Digest& layer);
  // Removes the shared folders that no node uses and whose layers the store no longer has.
  void Trim();

 private:
  void Unpack(const Digest& layer, const Path& folder);

  envspec::LayerStore& layers_;
  backend::SandboxIdRange ids_;
  Path shared_folder_;
  Path state_;
  std::mutex mutex_;
  std::map<Digest, std::weak_ptr<const Path>> in_use_;
};

}  // namespace dsec::cluster
