// Prepares the layers of one sandbox for its backend, and detects when they could not be read.
// HostedSandbox owns one, and SandboxAccessController checks it after each command.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "cluster/node/layers/vm_image_provider.h"

namespace dsec::cluster {

class SandboxLayers {
 public:
  explicit SandboxLayers(LayerProvider& layer_provider) : layer_provider_(layer_provider) {}

  [[nodiscard]] bool AreReadyNow(const std::vector<Digest>& image) const;
  // Prepares the layers and adds them to `plan`. Blocks, unless AreReadyNow(image) is true and
  // there are no `changes`.
  void Provide(const std::vector<Digest>& image, const std::vector<Digest>& changes,
               backend::SandboxPlan& plan);
  // The same for a virtual machine.
  void Provide(VmImageProvider::PreparedVmImage image, const std::vector<Digest>& changes,
               backend::SandboxPlan& plan);
  // Blocks.
  void Release() {
    seals_.clear();
    prepared_.clear();
  }

  // Returns a reason not to trust the sandbox's last result, if there is one: a layer's file has
  // changed, a read has failed since the previous call, or a command that timed out spent at least
  // a fifth of its time waiting for reads.
  std::optional<std::string> FindFault(Duration timed_out_after);

 private:
  void RecordInitialState();

  LayerProvider& layer_provider_;
  std::vector<LayerProvider::PreparedLayer> prepared_;
  // The seal (envspec/store/verified_mark.h) that each of the store's files had at the start.
  std::vector<std::pair<LayerProvider::PreparedLayer, std::optional<ino_t>>> seals_;
  std::optional<LayerReadHealth> seen_;  // Unset if no layer is fetched on demand.
};

}  // namespace dsec::cluster
