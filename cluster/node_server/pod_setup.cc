#include "cluster/node_server/pod_setup.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backends/host/cgroup_mounts.h"
#include "base/error.h"

namespace dsec::cluster {
namespace {

constexpr uint64_t kInertMountFlags = MS_NOSUID | MS_NODEV | MS_NOEXEC;

bool IsOnReadOnlyMount(const Path& path) {
  struct statvfs status{};
  return statvfs(path.c_str(), &status) == 0 && (status.f_flag & ST_RDONLY) != 0;
}

// An admission webhook may have removed one. Without FSETID or SETFCAP nothing would fail, but an
// agent's files would lose their setuid bits or capabilities on the way to the verifier.
void RequirePodCapabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  Check(syscall(SYS_capget, &header, sets.data()), "read this process's capabilities");
  for (const auto& [name, number] : kPodCapabilities) {
    if ((sets.at(CAP_TO_INDEX(number)).effective & CAP_TO_MASK(number)) != 0) continue;
    throw Error(Code::kUnsupported,
                std::string("the node's container lacks the capability ") + name);
  }
}

}  // namespace

void SetUpPod() {
  RequirePodCapabilities();
  try {
    Check(unshare(CLONE_NEWNS), "create a mount namespace");
    Check(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "stop sharing mounts");
    // The container runtime covers parts of /proc. The kernel lets a user namespace, such as a
    // sandbox's, mount a /proc only where one is visible whole.
    Check(mount("proc", "/proc", "proc", kInertMountFlags, nullptr), "mount", "/proc");
    // The runtime mounts the container's own cgroup, and nothing above it, read-only.
    for (const auto& [controller, folder] : backend::OwnCgroups().folders) {
      if (!IsOnReadOnlyMount(folder)) continue;
      Check(
          mount(nullptr, folder.c_str(), nullptr, MS_REMOUNT | MS_BIND | kInertMountFlags, nullptr),
          "get write access to", folder.native());
    }
  } catch (const Error& error) {
    throw Error(Code::kUnsupported, error.message(),
                "a seccomp, AppArmor or SELinux rule may forbid the pod to mount");
  }
}

}  // namespace dsec::cluster
