// What a node needs of its Kubernetes container, and what `dsec node serve --in-pod` does first.

#pragma once

#include <linux/capability.h>

#include <array>
#include <utility>

namespace dsec::cluster {

// The capabilities without any one of which a job fails. docs/kubernetes.md says what each is for.
inline constexpr auto kPodCapabilities = std::to_array<std::pair<const char*, int>>({
    {"CHOWN", CAP_CHOWN},
    {"DAC_OVERRIDE", CAP_DAC_OVERRIDE},
    {"FOWNER", CAP_FOWNER},
    {"FSETID", CAP_FSETID},
    {"MKNOD", CAP_MKNOD},
    {"SETFCAP", CAP_SETFCAP},
    {"SETGID", CAP_SETGID},
    {"SETUID", CAP_SETUID},
    {"SYS_ADMIN", CAP_SYS_ADMIN},
    {"SYS_CHROOT", CAP_SYS_CHROOT},
    {"SYS_PTRACE", CAP_SYS_PTRACE},
});

// Gives this process a mount namespace with a whole /proc and a writable view of its own cgroups.
// Throws kUnsupported if it lacks a capability. Call it before the process starts a thread.
void SetUpPod();

}  // namespace dsec::cluster
