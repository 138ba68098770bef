// Lets one sandbox see the current files of another, for Sandbox::ShareFiles. The node calls it for
// containers, and the guest of a microVM calls it inside the VM.

#pragma once

#include <set>
#include <string>

namespace dsec::backend {

// Bind-mounts the files of the mount namespace `from` over those of the mount namespace `to`,
// except for the `hidden` paths. Whatever is mounted in `from` comes along, but of /dev, /proc and
// /sys only /dev/shm and /dev/pts do. A namespace is given as its own file descriptor or as a
// pidfd, and nothing may run in either during the call. The calling thread ends up in `to`.
//
// Only whole trees that contain no hidden path are mounted. The ancestors of a hidden path remain
// `to`'s own folders. Mounting private folders over a shared tree is unsafe by itself: `from`
// could delete the mount point in its own namespace, which would remove the mount in `to`.
// SharedRootMounter prevents that for the entries of "/".
//
// Returns the folders that exist in `from`, but of which `to` keeps its own copy, such as "/".
std::set<std::string> MountLiveView(int from, int to, const std::set<std::string>& hidden);

}  // namespace dsec::backend
