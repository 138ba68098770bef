// Gives a container the root folder of its neighbour, for Sandbox::ShareFiles. The guest of a
// microVM uses it in the same way for the VM's two mount namespaces. The container can then create,
// remove and rename entries of "/" as the neighbour can, and both see the result.
//
// The entries of "/" that are hidden or lead to a hidden path remain the container's own, as
// MountLiveView builds them, and are mounted over the neighbour's. Removing a mount point detaches
// its mounts in all namespaces, but Linux refuses to remove or rename a folder that is a mount
// point in the caller's own namespace. So each such entry is also "pinned": it gets a mount in the
// neighbour's namespace, which the syscall filter lets no process change or leave. A process in a
// third namespace could still remove the folder, given a file descriptor of "/". So every
// container that could be passed one needs the pins too: any other that joins the neighbour, and
// the neighbour's "peers", which a Unix socket in a shared volume can reach.
//
// Only "/" is shared in this way, and only if none but root can write to it. Root can already
// change every program that the container runs. If a deeper folder were shared, another user could
// add a file beside a hidden path, such as a conftest.py.

#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/os/fd.h"

namespace dsec::backend {

// A neighbour may have only one at a time. Each method needs a dedicated thread.
class SharedRootMounter {
 public:
  // `neighbour` and `peers` are pidfds. Without peers, `neighbour` may be a mount namespace.
  explicit SharedRootMounter(int neighbour, const std::vector<int>& peers = {});

  // Has the contract of MountLiveView, with the neighbour as `from`. Falls back to MountLiveView if
  // a mount point cannot stand for a hidden path in "/", such as a file or a path that is absent.
  // Nothing may run in the peers either.
  std::set<std::string> Mount(int container, const std::set<std::string>& hidden);

  // For a container that joins later. The calling thread must be in it, and ends up there.
  void CopyPinsTo(int container);

  // Removes the pins, and the mount points that Mount created if they are still empty. Call it once
  // the container's processes are gone, even if Mount threw.
  void Release();

 private:
  struct PinnedContainer {
    Fd pidfd;
    size_t stacked_mounts = 0;
  };

  static void Unpin(PinnedContainer& container);

  bool CanPinInPeers();
  bool CreateMountPoints(const Fd& shared, const std::set<std::string>& names);
  void Pin(std::vector<Fd> folders);
  void AttachPins(int container, size_t& stacked_mounts);

  std::mutex mutex_;
  PinnedContainer neighbour_;
  std::vector<PinnedContainer> peers_;
  Fd lowest_pin_;
  std::vector<std::string> created_;
};

}  // namespace dsec::backend
