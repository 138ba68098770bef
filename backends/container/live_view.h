#pragma once

#include <set>
#include <string>

namespace dsec::backend {

// Mounts the files of the container `from` over those of the container `to`, both given as pidfds,
// but for the `hidden` paths. Nothing may run in either meanwhile.
//
// Only whole trees without a hidden path are mounted, and the folders above one stay those of `to`.
// Mounting the other way round, private folders over a shared tree, would not hold: whoever shares
// the tree can remove a mount point from its own namespace, and the mount goes with it.
void MountLiveView(int from, int to, const std::set<std::string>& hidden);

}  // namespace dsec::backend
