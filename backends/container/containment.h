// The steps that contain a fresh clone. spawner_main.cc has their order for a container, and
// fncall/pool_main.cc for a call.

#pragma once

#include <linux/capability.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "backends/container/mount_plan.h"
#include "backends/container/spawn_plan.h"
#include "base/fd.h"

namespace dsec::backend {

// What package managers and servers need of root, all of it within the sandbox's namespaces.
inline constexpr uint32_t kCommandCapabilities =
    1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID |
    1U << CAP_KILL | 1U << CAP_SETGID | 1U << CAP_SETUID | 1U << CAP_SETPCAP |
    1U << CAP_NET_BIND_SERVICE | 1U << CAP_NET_RAW | 1U << CAP_SYS_CHROOT | 1U << CAP_AUDIT_WRITE |
    1U << CAP_SETFCAP;

void JoinCgroup(std::span<const Fd> doors);
// `namespaces` includes that of the host name.
void CreateNamespaces(int namespaces);
// Returns the name server's socket.
Fd SetUpLoopback();
// Waits for a byte on `ids_mapped`.
void BecomeSandboxRoot(Pipe& ids_mapped, const IdSpace& ids);
void MountRoot(const Fd& root, const MountPlan& mounts, Pass pass = 0);
void SetProcessLimits(const ProcessLimits& limits);
// Returns its listener. With CAP_SYS_ADMIN a filter needs no no_new_privs, so sudo keeps working.
Fd LoadSyscallFilter(const std::string& filter);
// One without a listener.
void AddSyscallFilter(const std::string& filter);
// No program that is executed from now on gets any other.
void BoundCapabilities(uint32_t kept = kCommandCapabilities);
// Leaves the caller what a guest needs, and out of its sandbox's reach.
void DropPrivileges();
// Standard input, output and error stay too.
void CloseAllBut(std::vector<int> kept);

// A failure of `steps` is the answer to the guest's first request, and ends the process.
void PrepareGuest(const Fd& channel, const std::function<void()>& steps);

}  // namespace dsec::backend
