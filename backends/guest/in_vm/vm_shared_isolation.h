// Shared isolation inside a microVM. The guest forks a second guest, which has its own root
// filesystem and takes over the channel. The first guest stays, to reap its commands and to drain
// their output.

#pragma once

#include <string>
#include <vector>

#include "backends/guest/in_vm/vm_root_filesystem.h"

namespace dsec::guest {

class VmSharedIsolation {
 public:
  // `most_processes` is the cgroup's pids.max, if there is one.
  VmSharedIsolation(VmRootFilesystem& root, const Fd& most_processes)
      : root_(root), most_processes_(most_processes) {}

  // In the second guest, returns an empty Fd at once. In the first, waits until ShareFiles is done,
  // and returns a pipe that reaches its end when the second guest exits.
  Fd Fork(const AssembleVmRootRequest& request);
  std::vector<std::string> ShareFiles(const std::vector<std::string>& hidden);

 private:
  VmRootFilesystem& root_;
  const Fd& most_processes_;
  Fd first_mounts_;  // The first guest's mount namespace.
  Fd to_first_;
};

}  // namespace dsec::guest
