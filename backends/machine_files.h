// What a virtual machine boots from, as the node hands it over. All are files that last for as long
// as Plan::image_hold does.

#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace dsec::backend {

// A part of a file.
struct Extent {
  Path file;
  uint64_t offset = 0;
  uint64_t size = 0;
};

struct MachineFiles {
  // Differs whenever these files or the image's layers do, and is the same for every node.
  std::string identity;

  // A microVM's. The kernel is uncompressed if that could be done.
  Path kernel;
  std::vector<Path> modules;  // Those of kBootModules that it needs, uncompressed and in order.

  std::optional<Extent> disk;  // A full VM's, as qcow2.
};

// Where the lowest of a microVM's layers, or a higher one, has the kernel's folder of modules.
inline constexpr const char* kModulesFolder = "/.dsec/kernel/modules";
// A kernel may have any of them built in, and needs the last two only for DAX.
inline constexpr std::array kBootModules = {
    "virtio_mmio",    "virtio_pci", "virtio_blk", "virtio_console", "virtio_net",  "virtio_balloon",
    "crc32c_generic", "ext4",       "erofs",      "overlay",        "virtio_pmem", "nd_pmem"};

}  // namespace dsec::backend
