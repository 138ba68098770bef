#pragma once

#include <map>
#include <string>

#include "backends/id_space.h"
#include "base/file.h"

namespace dsec::backend {

// All that QEMU can see: the host's /usr, a few devices, and these files in its root.
struct Jail {
  std::map<std::string, Path> readable;
  std::map<std::string, Path> writable;
  std::map<std::string, std::string> texts;
  bool has_kvm = false;

  // Returns a mount that is attached nowhere. It uses the node's folder of mounts, and blocks.
  [[nodiscard]] Fd Build(const IdSpace& ids) const;
};

}  // namespace dsec::backend
