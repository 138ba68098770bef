// Finds the GPUs that a node may give to its sandboxes, and the driver's files that they need. The
// node's GpuPool hands the GPUs out. Nothing here opens a GPU or changes its settings.

#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/codec/toml.h"
#include "base/os/file.h"
#include "base/process/child_process.h"

namespace dsec::backend {

// Device nodes on the host, by their paths within a sandbox's /dev, such as "dri/card0".
using DeviceNodes = std::map<std::string, Path>;

// A whole GPU, or a MIG instance.
struct Gpu {
  std::vector<std::string> names;  // Such as its index and its UUID. There is at least one.
  DeviceNodes nodes;
};

struct GpuInventory {
  std::vector<Gpu> gpus;
  DeviceNodes common_nodes;  // Every user of a GPU needs these too, such as "nvidiactl".
  std::set<Path> libraries;
  std::set<Path> programs;
};

// The [gpu] table of the site's configuration.
struct GpuSettings {
  std::vector<Path> cdi_folders = {"/etc/cdi", "/var/run/cdi"};
  int max_sharers = 4;  // The most sandboxes that may use one GPU in the mode `shared`.

  static GpuSettings Of(const std::optional<Toml>& table);
};

// Reads the Container Device Interface files in `folders`, for the kinds that end in "/gpu". A file
// in a later folder replaces an earlier file of the same kind. Throws kInvalid for a malformed
// file.
GpuInventory ReadCdiFiles(const std::vector<Path>& folders);

// Reads what NVIDIA's driver shows in /proc, /sys and the library folders beneath `root`.
GpuInventory ReadNvidiaDriver(const Path& root = "/");

// Leaves out the GPUs that this process may not open, or that the variable CUDA_VISIBLE_DEVICES
// does not list. In a Slurm job without that variable, no GPU has been granted.
GpuInventory KeepGrantedGpus(GpuInventory inventory, const Environment& environment);

// The granted GPUs of the CDI files, or if those have none, of NVIDIA's driver.
GpuInventory FindGpus(const GpuSettings& settings);

}  // namespace dsec::backend
