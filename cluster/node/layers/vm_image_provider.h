// Prepares an image for a virtual machine: its layers as files, and the kernel or disk that the
// machine boots. HostedSandbox calls it, on the node's fibers.

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "backends/backend.h"
#include "base/fiber/semaphore.h"
#include "cluster/node/layers/layer_provider.h"

namespace dsec::cluster {

class VmImageProvider {
 public:
  struct PreparedVmImage {
    std::vector<Path> layers;  // EROFS files, lowest first. A disk's layer is not among them.
    backend::VmBootFiles files;
    std::shared_ptr<const void> hold;  // Keeps the default kernel in the store.
  };

  // `state` is the node's own folder.
  VmImageProvider(envspec::ImageStore& store, LayerProvider& layers, Path state)
      : store_(store), layers_(layers), state_(std::move(state)) {}

  // The caller must hold the image. For an image without a kernel, the first microVM may wait while
  // the default kernel is built. Throws kInvalid for a full VM if the image has no disk.
  PreparedVmImage Prepare(backend::BootSourceKind boots, const Image& image);

 private:
  struct DiskLocation {
    Digest layer;
    uint64_t offset = 0;
    uint64_t size = 0;
  };
  // Where an image's kernel and disk are, if it has them.
  struct BootSources {
    std::vector<Digest> kernel;  // The layers that contain kernel files.
    std::optional<DiskLocation> disk;
  };
  struct HeldKernel;

  PreparedVmImage PrepareMicroVm(std::vector<Digest> layers);
  PreparedVmImage PrepareFullVm(std::vector<Digest> layers);
  BootSources FindBootSources(const std::vector<Digest>& layers);
  std::shared_ptr<const HeldKernel> HoldDefaultKernel();
  backend::VmBootFiles BootFilesOf(const std::vector<Digest>& kernel);
  std::vector<Path> FilesOf(const std::vector<Digest>& layers);

  envspec::ImageStore& store_;
  LayerProvider& layers_;
  Path state_;
  std::map<std::vector<Digest>, BootSources> boot_sources_;
  std::map<std::vector<Digest>, backend::VmBootFiles> boot_files_;
  std::weak_ptr<const HeldKernel> default_kernel_;
  Semaphore building_;
  Semaphore writing_;
};

}  // namespace dsec::cluster
