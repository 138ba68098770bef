#include "backends/spawner/mount_plan.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backends/gpu/gpu_files.h"
#include "base/error.h"
#include "base/os/file.h"
#include "sdk/api/private_folder.h"

namespace dsec::backend {
namespace {

using Kind = MountStep::Kind;

constexpr uint64_t kNoSuidDevExec = MS_NOSUID | MS_NODEV | MS_NOEXEC;

void MakeMountReadOnly(const char* target, FilterBypassToken bypass_token) {
  mount_attr change{.attr_set = MOUNT_ATTR_RDONLY};
  Check(syscall(SYS_mount_setattr, AT_FDCWD, target, AT_RECURSIVE, &change, sizeof(change),
                bypass_token),
        "make a read-only mount of", target);
}

void Apply(const MountStep& step, FilterBypassToken bypass_token) {
  const char* target = step.target.c_str();
  const char* source = step.source.c_str();
  switch (step.kind) {
    case Kind::kFolder:
      MakeFolders(target, 0755);
      break;
    case Kind::kFile:
      WriteFile(target, "");
      break;
    case Kind::kDevice:
      Check(mknod(target, S_IFCHR | 0666, Stat(Open(source, O_PATH).get()).st_rdev), "create",
            target);
      break;
    case Kind::kLink:
      Check(symlink(source, target), "link", target);
      break;
    case Kind::kFilesystem:
      Check(syscall(SYS_mount, source, target, source, step.flags, step.options.c_str(),
                    bypass_token),
            "mount", target);
      break;
    case Kind::kBind:
    case Kind::kReadOnlyBind:
      Check(syscall(SYS_mount, source, target, nullptr, uint64_t{MS_BIND | MS_REC}, nullptr,
                    bypass_token),
            "mount", target);
      if (step.kind == Kind::kReadOnlyBind) MakeMountReadOnly(target, bypass_token);
      break;
    case Kind::kMakeReadOnly:
      MakeMountReadOnly(target, bypass_token);
      break;
  }
}

std::string RelativeToRoot(const char* path) { return Path(path).relative_path(); }

}  // namespace

MountPlan SkeletonMountPlan(const SandboxIdRange& ids) {
  MountPlan plan;
  for (const char* folder : {"root", "proc", "dev", "sys"}) plan.push_back({Kind::kFolder, folder});
  // A user namespace may mount proc only if a proc mount is already fully visible.
  plan.push_back(ids.rootless ? MountStep{Kind::kBind, "proc", "/proc"}
                              : MountStep{Kind::kFilesystem, "proc", "proc", kNoSuidDevExec});

  plan.push_back({Kind::kFilesystem, "dev", "tmpfs", MS_NOSUID | MS_NOEXEC, "mode=755"});
  plan.push_back({Kind::kFolder, "dev/pts"});
  plan.push_back({Kind::kFolder, "dev/shm"});
  plan.push_back({Kind::kFolder, Path("dev") / kGpuLibraryFolder});
  for (const std::string device : {"null", "zero", "full", "random", "urandom", "tty"}) {
    // Each bind mount adds to the cost of every container, but only real root may use mknod
    // instead.
    if (ids.rootless) plan.push_back({Kind::kFile, "dev/" + device});
    plan.push_back({ids.rootless ? Kind::kBind : Kind::kDevice, "dev/" + device, "/dev/" + device});
  }
  plan.push_back({Kind::kLink, "dev/ptmx", "pts/ptmx"});
  plan.push_back({Kind::kLink, "dev/fd", "/proc/self/fd"});
  plan.push_back({Kind::kLink, "dev/stdin", "/proc/self/fd/0"});
  plan.push_back({Kind::kLink, "dev/stdout", "/proc/self/fd/1"});
  plan.push_back({Kind::kLink, "dev/stderr", "/proc/self/fd/2"});
  plan.push_back({Kind::kFolder, RelativeToRoot(kPrivateFolderParent)});
  plan.push_back({Kind::kLink, RelativeToRoot(kPrivateFolder), "../shm"});
  plan.push_back({Kind::kMakeReadOnly, "dev"});

  // /sys has only the CPU description, which numerical libraries read to size their thread pools.
  plan.push_back({Kind::kFilesystem, "sys", "tmpfs", kNoSuidDevExec, "mode=755"});
  if (const std::string cpus = "sys/devices/system/cpu"; exists(Path("/" + cpus))) {
    plan.push_back({Kind::kFolder, cpus});
    plan.push_back({Kind::kBind, cpus, "/" + cpus});
  }
  plan.push_back({Kind::kMakeReadOnly, "sys"});
  return plan;
}

MountPlan ContainerMountPlan() {
  MountPlan plan = {
      {Kind::kBind, "dev", "/dev"},
      {Kind::kFilesystem, "dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
       "newinstance,ptmxmode=0666,mode=0620,max=64"},
      // Its pages count as the sandbox's memory, so it needs no size of its own.
      {Kind::kFilesystem, "dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777"},
      {Kind::kBind, "sys", "/sys"},
      {Kind::kFilesystem, "proc", "proc", kNoSuidDevExec},
  };
  for (const std::string name : {"sys", "sysrq-trigger", "irq", "bus", "fs"}) {
    if (!exists(Path("/proc/" + name))) continue;
    plan.push_back({Kind::kReadOnlyBind, "proc/" + name, "proc/" + name});
  }
  for (const std::string name :
       {"kcore", "keys", "timer_list", "sched_debug", "kpagecgroup", "kpagecount", "kpageflags"}) {
    if (exists(Path("/proc/" + name))) plan.push_back({Kind::kBind, "proc/" + name, "/dev/null"});
  }
  return plan;
}

MountPlan JoiningContainerMountPlan() {
  MountPlan plan = ContainerMountPlan();
  plan.push_back({Kind::kFilesystem, RelativeToRoot(kPrivateFolderParent), "tmpfs",
                  MS_NOSUID | MS_NODEV, "mode=1777"});
  plan.push_back({Kind::kLink, RelativeToRoot(kPrivateFolder), "."});
  return plan;
}

void MountAndPivotRoot(const MountPlan& plan, FilterBypassToken bypass_token) {
  for (const MountStep& step : plan) Apply(step, bypass_token);
  // With both arguments the same, the old root ends up on top of the new, and is then detached.
  Check(syscall(SYS_pivot_root, ".", ".", 0, 0, 0, bypass_token), "change the root");
  Check(syscall(SYS_umount2, ".", MNT_DETACH, 0, 0, 0, bypass_token), "detach the old root");
  Check(chdir("/"), "enter the new root");
}

}  // namespace dsec::backend
