// dsec-guest, as a node runs it: the small single-threaded process from which containers are
// cloned. A clone contains itself and then is the guest, without an exec. Its memory therefore
// belongs to the host's user namespace, where no capability inside the container reaches it.

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "backends/container/containment.h"
#include "base/defer.h"
#include "base/file.h"
#include "base/wire.h"

namespace dsec::backend {
namespace {

void MapIds(pid_t pid, const IdSpace& ids) {
  const std::string map = "0 " + std::to_string(ids.first) + " " + std::to_string(ids.count);
  for (const char* file : {"/uid_map", "/gid_map"}) {
    WriteFile("/proc/" + std::to_string(pid) + file, map);
  }
}

pid_t Clone(clone_args arguments) {
  return static_cast<pid_t>(
      Check(syscall(SYS_clone3, &arguments, sizeof(arguments)), "create a user namespace"));
}

void EnterSkeleton(const IdSpace& ids) {
  umask(0);
  Check(unshare(CLONE_NEWNS), "create a mount namespace");
  Check(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make mounts private");
  Check(mount("tmpfs", kSkeletonFolder, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755"),
        "mount a tmpfs");
  Check(chdir(kSkeletonFolder), "enter", kSkeletonFolder);
  BecomeRoot(SkeletonPlan(ids));
}

// A user namespace with the containers' id map, for id-mapped mounts.
Fd MakeIdNamespace(const IdSpace& ids) {
  const pid_t pid = Clone({.flags = CLONE_NEWUSER, .exit_signal = SIGCHLD});
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) pause();
  }
  const Defer reap([&] {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
  });
  MapIds(pid, ids);
  return Open("/proc/" + std::to_string(pid) + "/ns/user", O_RDONLY);
}

void Answer(const SpawnReply& reply, const Fd& fd) {
  const std::array numbers = {fd.get()};
  SendPacket(kSpawnerSocket, Encode(reply), std::span(numbers).first(fd ? 1 : 0));
}

// The container becomes the node's child, so that the node reaps it and learns how it ended.
void Spawn(Packet request, const MountPlan& mounts, const SpawnerSettings& settings) {
  int pidfd = -1;
  SpawnReply reply;
  try {
    Containment containment{.plan = Decode<SpawnPlan>(request.bytes),
                            .fds = std::move(request.fds),
                            .ids_mapped = MakePipe(),
                            .mounts = mounts,
                            .settings = settings};
    clone_args arguments{.flags = CLONE_NEWUSER | CLONE_NEWPID | CLONE_PARENT | CLONE_PIDFD,
                         .pidfd = reinterpret_cast<uintptr_t>(&pidfd)};
    if (containment.plan.unified_cgroup) {
      arguments.flags |= CLONE_INTO_CGROUP;
      arguments.cgroup = static_cast<uint64_t>(containment.fds.at(SpawnPlan::kFirstEntrance).get());
    }
    reply.pid = Clone(arguments);
    if (reply.pid == 0) EnterSandbox(containment);
    MapIds(reply.pid, settings.ids);
    WriteAll(containment.ids_mapped.write.get(), "!");
  } catch (const std::exception& failure) {
    reply.error = AsError(failure);
  }
  Answer(reply, Fd(reply.pid > 0 ? pidfd : -1));
}

SpawnerSettings ReceiveSettings() {
  Packet settings = ReceivePacket(kSpawnerSocket);
  for (const Fd& container : settings.fds) {
    Check(setns(container.get(), CLONE_NEWNET), "join a sandbox's network");
  }
  return Decode<SpawnerSettings>(settings.bytes);
}

void Serve() {
  prctl(PR_SET_NAME, "dsec-guest");
  const SpawnerSettings settings = ReceiveSettings();
  EnterSkeleton(settings.ids);
  const MountPlan mounts = ContainerPlan();
  Answer({}, MakeIdNamespace(settings.ids));
  for (;;) {
    Packet request = ReceivePacket(kSpawnerSocket);
    if (request.bytes.empty()) return;
    Spawn(std::move(request), mounts, settings);
  }
}

}  // namespace
}  // namespace dsec::backend

int main() {
  try {
    dsec::backend::Serve();
    return 0;
  } catch (const std::exception& failure) {
    dsec::BestEffort([&] { dsec::backend::Answer({.error = dsec::AsError(failure)}, {}); });
    return 1;
  }
}
