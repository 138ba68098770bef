// Makes layers ready for a backend: as the store's own file, as a file that is fetched on demand,
// or, without root, unpacked into a folder.

#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "backends/id_space.h"
#include "base/child.h"
#include "cluster/node/layer_server.h"
#include "cluster/node/unpacked_layers.h"
#include "envspec/store/store.h"

namespace dsec {

class LayerSupply {
 public:
  // Stays ready for as long as it is held.
  using Ready = std::shared_ptr<const Path>;

  // `state` is the node's own folder, and `scratch` the one that a machine's nodes share.
  LayerSupply(Home home, Store& store, const backend::IdSpace& ids, Path state,
              const Path& scratch);
  LayerSupply(const LayerSupply&) = delete;
  LayerSupply& operator=(const LayerSupply&) = delete;
  ~LayerSupply();

  // These block, and are safe from any thread.
  Ready OfImage(const Digest& layer);
  Ready OfChanges(const Digest& layer);
  // Always an EROFS file, also without root: a virtual machine's kernel mounts it, not the host's.
  Ready FileOf(const Digest& layer);
  // For the files in `layers` that are fetched on demand, all together.
  [[nodiscard]] LayerTrouble TroubleOf(const std::vector<Ready>& layers) const;
  // Removes the unpacked layers that the store no longer has.
  void Trim();

  // Whether OfImage would return at once.
  [[nodiscard]] bool IsAtHand(const Digest& layer) const;
  [[nodiscard]] bool IsOnDemand(const Ready& layer) const;
  [[nodiscard]] Capability Describe() const;

 private:
  // The folder of a server that runs.
  Path Served();

  Home home_;
  Store& store_;
  Path state_;
  std::optional<UnpackedLayers> unpacked_;
  bool has_fuse_;
  std::mutex mutex_;
  int servers_ = 0;  // Each has a mount of its own.
  std::unique_ptr<Child> server_;
  Fd server_input_;
};

}  // namespace dsec
