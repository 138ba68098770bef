// What kind of machine QEMU is to be, and the command line that says so.

#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "backends/guest/machine_protocol.h"
#include "backends/machine_files.h"

namespace dsec::backend {

enum class Accelerator : uint8_t { kKvm, kEmulation };
constexpr auto Names(Accelerator /*unused*/) { return std::array{"kvm", "tcg"}; }

// The names of a machine's files, both in its own folder and in QEMU's jail.
namespace machine_file {
inline constexpr const char* kMemory = "memory";
inline constexpr const char* kDevices = "devices";  // Their saved state.
inline constexpr const char* kPages = "pages";      // See private_pages.h.
inline constexpr const char* kVideo = "video";      // The saved video memory.
inline constexpr const char* kUpper = "upper";      // The writable layer's disk.
inline constexpr const char* kDisk = "disk";        // A full VM's changes to its own,
inline constexpr const char* kBaseDisk = "base";    // which is in this layer.
inline constexpr const char* kKernel = "kernel";
inline constexpr const char* kInitramfs = "initramfs";
inline constexpr const char* kScreen = "screen";
inline constexpr const char* kImage = "image";  // These two join "image-0" and so on into a disk.
inline constexpr const char* kChanges = "changes";
}  // namespace machine_file

inline constexpr Bytes kVideoMemory = MiB(16);
// Persistent memory comes in multiples of this.
inline constexpr Bytes kMappedUnit = MiB(2);

// Machines of one shape can start from each other's saved state.
struct Shape {
  Accelerator accelerator = Accelerator::kEmulation;
  Bytes memory;
  int cpus = 1;
  Bytes upper;
  std::vector<guest::LayerPlace> image;
  std::optional<Extent> disk;  // Set for a full VM.

  [[nodiscard]] bool is_microvm() const { return !disk; }
};

enum class Beginning : uint8_t {
  kBoot,       // Its memory is private.
  kPrototype,  // It boots, and writes its memory to the file.
  kRestore,    // It waits, on a private copy of the file, for a saved state.
};

// Without the program itself.
std::vector<std::string> QemuArguments(const Shape& shape, Beginning beginning, bool has_changes);

// The text that joins those of `layers` that are not mapped into one disk.
std::string DescribeJoinedDisk(const std::string& name,
                               const std::vector<guest::LayerPlace>& layers);

}  // namespace dsec::backend
