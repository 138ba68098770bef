// Builds the root filesystem of the container that QEMU runs in. QemuVm lists the files, and
// QemuProcess mounts them.

#pragma once

#include <map>
#include <string>

#include "backends/host/sandbox_id_range.h"
#include "base/os/file.h"

namespace dsec::backend {

// QEMU sees only the host's /usr, a few devices, and these files. Each key is a path in its root.
struct QemuJailFiles {
  std::map<std::string, Path> readable;
  std::map<std::string, Path> writable;
  std::map<std::string, std::string> texts;
  bool has_kvm = false;

  // Returns a detached mount. Works in the node's folder of mounts, and blocks the thread.
  [[nodiscard]] Fd Build(const SandboxIdRange& ids) const;
};

}  // namespace dsec::backend
