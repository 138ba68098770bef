#include "backends/container/containment.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "backends/guest/account.h"
#include "backends/guest/guest.h"
#include "backends/guest/protocol.h"
#include "base/file.h"

namespace dsec::backend {
namespace {

// What package managers and servers need of root, all of it within the container's namespaces.
constexpr uint32_t kCommandCapabilities =
    1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID |
    1U << CAP_KILL | 1U << CAP_SETGID | 1U << CAP_SETUID | 1U << CAP_SETPCAP |
    1U << CAP_NET_BIND_SERVICE | 1U << CAP_NET_RAW | 1U << CAP_SYS_CHROOT | 1U << CAP_AUDIT_WRITE |
    1U << CAP_SETFCAP;
// The guest also marks other users' processes (guest/family.h).
constexpr uint32_t kGuestCapabilities = kCommandCapabilities | 1U << CAP_SYS_RESOURCE;

void JoinCgroup(const Containment& containment) {
  if (containment.plan.unified_cgroup) return;  // The clone was born in it.
  for (size_t i = SpawnPlan::kFirstEntrance; i < containment.fds.size(); ++i) {
    Check(write(containment.fds[i].get(), "0", 1), "join the cgroup");
  }
}

// Here, not in the clone, so that the spawner is free sooner and the cost is the sandbox's.
void CreateNamespaces(const SpawnPlan& plan) {
  const int network = plan.own_network ? CLONE_NEWNET : 0;
  Check(unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP | network),
        "create namespaces");
  Check(sethostname(kSandboxHostName, std::strlen(kSandboxHostName)), "set the host name");
}

// Returns the name server's socket.
Fd SetUpLoopback() {
  Fd names(Check(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "create a socket"));
  ifreq loopback{};
  std::strcpy(loopback.ifr_name, "lo");
  loopback.ifr_flags = IFF_UP;
  Check(ioctl(names.get(), SIOCSIFFLAGS, &loopback), "bring up the loopback interface");

  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(53)};
  inet_pton(AF_INET, kNameServerAddress, &address.sin_addr);
  std::strcpy(loopback.ifr_name, "lo:dsec");
  std::memcpy(&loopback.ifr_addr, &address, sizeof(address));
  Check(ioctl(names.get(), SIOCSIFADDR, &loopback), "add an address");
  const int on = 1;  // So that a task can run a name server of its own.
  setsockopt(names.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  Check(bind(names.get(), &loopback.ifr_addr, sizeof(address)), "bind the name server");
  return names;
}

void BecomeSandboxRoot(Pipe& ids_mapped, const IdSpace& ids) {
  ids_mapped.write.Close();
  if (char byte = 0; read(ids_mapped.read.get(), &byte, 1) != 1) _exit(1);
  // The kernel lets no user with only one id drop groups.
  if (ids.count > 1) Check(setgroups(0, nullptr), "drop the host's groups");
  Check(setresgid(0, 0, 0), "become the sandbox's root");
  Check(setresuid(0, 0, 0), "become the sandbox's root");
}

void MountRoot(const Containment& containment) {
  const int root = containment.fds.at(SpawnPlan::kRoot).get();
  Check(move_mount(root, "", AT_FDCWD, "/root", MOVE_MOUNT_F_EMPTY_PATH), "attach the root");
  Check(fchdir(root), "enter the root");
  // Layers could have made these links. Nothing runs yet that could change them after the check.
  for (const char* target : {"dev", "proc", "sys"}) {
    Check(TryOpenBeneath(root, target, O_PATH | O_DIRECTORY).get(), "mount on", target);
  }
  BecomeRoot(containment.mounts);
}

void SetResourceLimits(const SpawnPlan& plan) {
  const rlimit no_cores{};
  const rlimit file_size{.rlim_cur = plan.largest_file.count, .rlim_max = plan.largest_file.count};
  Check(setrlimit(RLIMIT_CORE, &no_cores), "forbid core dumps");
  // EPERM means that the host's own limit is lower still.
  if (setrlimit(RLIMIT_FSIZE, &file_size) != 0 && errno != EPERM) {
    throw SystemError("limit file size");
  }
  if (!plan.most_processes) return;
  // Since Linux 5.14 this counts within a user namespace.
  const auto most = static_cast<rlim_t>(*plan.most_processes);
  const rlimit processes{.rlim_cur = most, .rlim_max = most};
  if (setrlimit(RLIMIT_NPROC, &processes) != 0 && errno != EPERM) {
    throw SystemError("limit processes");
  }
}

// Returns its listener.
Fd LoadSyscallFilter(const std::string& filter) {
  const sock_fprog program{
      .len = static_cast<uint16_t>(filter.size() / sizeof(sock_filter)),
      .filter = reinterpret_cast<sock_filter*>(const_cast<char*>(filter.data()))};
  // With the second, a signal cannot restart a connect that the node has begun to carry out.
  const auto flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
  Fd listener(static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program)));
  if (listener) return listener;
  const bool is_taken = errno == EBUSY;
  throw Error(Code::kUnsupported, SystemError("load the syscall filter").message(),
              is_taken ? "dsec runs where system calls are intercepted already, and Linux allows "
                         "that only once: run it outside"
                       : "containers need Linux 5.19 or later");
}

void HandOver(const Containment& containment, const Fd& listener, const Fd& names) {
  const std::array fds = {listener.get(), names.get()};
  SendPacket(containment.fds.at(SpawnPlan::kHandover).get(), "!",
             std::span(fds).first(names ? 2 : 1));
}

void DropPrivileges() {
  for (unsigned capability = 0;; ++capability) {
    if (capability < 32 && (kCommandCapabilities >> capability & 1U) != 0) continue;
    if (prctl(PR_CAPBSET_DROP, capability) == 0) continue;
    if (errno == EINVAL) break;  // Past the last that this kernel knows.
    throw SystemError("drop a capability");
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> sets = {
      {{.effective = kGuestCapabilities, .permitted = kGuestCapabilities}}};
  Check(syscall(SYS_capset, &header, sets.data()), "drop capabilities");
}

void CloseAllBut(const Fd& channel) {
  const auto kept = static_cast<unsigned>(channel.get());
  if (close_range(STDERR_FILENO + 1, kept - 1, 0) != 0 || close_range(kept + 1, ~0U, 0) != 0) {
    _exit(1);
  }
}

}  // namespace

void EnterSandbox(Containment& containment) {
  Fd channel = std::move(containment.fds.at(SpawnPlan::kChannel));
  try {
    JoinCgroup(containment);
    CreateNamespaces(containment.plan);
    const Fd names = containment.plan.own_network ? SetUpLoopback() : Fd();
    BecomeSandboxRoot(containment.ids_mapped, containment.settings.ids);
    MountRoot(containment);
    SetResourceLimits(containment.plan);
    // Before the drop: with CAP_SYS_ADMIN the filter needs no no_new_privs, so sudo keeps working.
    HandOver(containment, LoadSyscallFilter(containment.settings.syscall_filter), names);
    DropPrivileges();
    guest::GuardSelf();  // After the drop: a change of credentials undoes it.
  } catch (const std::exception& failure) {
    const guest::Reply reply{.number = guest::kFirstRequest, .error = AsError(failure)};
    BestEffort([&] { WriteAll(channel.get(), guest::Frame(reply)); });
    _exit(1);
  }
  CloseAllBut(channel);
  guest::RunGuest(std::move(channel));
}

}  // namespace dsec::backend
