#include "cli/testing/baselines.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include <fmt/format.h>

#include "base/text.h"

namespace dsec::cli {
namespace {

// Prepared before the clone, since the child shares its parent's memory and must not allocate.
struct MinimalContainerPlan {
  const char* scratch;
  char* const* argv;
  int failure = 0;
};

int EnterMinimalContainer(void* argument) {
  constexpr const char* kLayers = "lowerdir=../../root,upperdir=upper,workdir=work,volatile";
  MinimalContainerPlan& plan = *static_cast<MinimalContainerPlan*>(argument);
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && chdir(plan.scratch) == 0 &&
      mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
      mount("overlay", "all", "overlay", 0, kLayers) == 0 && chdir("all") == 0 &&
      chroot(".") == 0) {
    execv(plan.argv[0], plan.argv);
  }
  plan.failure = errno;
  return 1;
}

constexpr const char* kOciBundleConfig = R"({
  "ociVersion": "1.0.2",
  "root": {"path": "root", "readonly": true},
  "process": {"args": ["/bin/true"], "cwd": "/", "user": {"uid": 0, "gid": 0}},
  "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
             {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}],
  "linux": {"namespaces": [{"type": "mount"}, {"type": "pid"}, {"type": "uts"}, {"type": "ipc"},
                           {"type": "network"}]}
})";

// Runs in a private mount namespace, so that the engines' state disappears with the namespace and
// they cannot create cgroups. crun accepts cgroup v1 or v2 but not both, so on a host that has
// both, v2 is unmounted.
constexpr const char* kIsolateEngineScript = R"(
for place in /run /dev/shm /var/lib; do mount -t tmpfs tmpfs $place; done
if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
for place in $(findmnt -nlo TARGET -t cgroup,cgroup2); do mount -o remount,bind,ro $place; done
)";

constexpr const char* kPodman =
    "podman --runtime=crun --storage-driver=vfs --cgroup-manager=cgroupfs --events-backend=none "
    "--network-config-dir=/run/networks";
constexpr const char* kPodmanRunOptions =
    "--rm --cgroups=disabled --network=none --ulimit=nofile=1024:1024 --ulimit=nproc=1024:1024";

std::string EngineCommand(const std::string& engine) {
  if (engine == "crun") return "crun --cgroup-manager=disabled run bench";
  if (engine == "runc") return "runc --rootless=true run bench";  // Rootless, it needs no cgroups.
  return fmt::format(R"({} run {} --rootfs "$PWD/root" /bin/true)", kPodman, kPodmanRunOptions);
}

}  // namespace

void RunChrootLoop(const Path& folder, const std::string& lines, const std::string& command) {
  HostShell(fmt::format("{} | chroot root xargs -P{} -I{{}} {}", lines, UsableCores(), command),
            folder);
}

void RunBubblewrapLoop(const Path& folder, const std::string& lines, const std::string& command) {
  HostShell(fmt::format("{} | xargs -P{} -I{{}} bwrap --unshare-all --ro-bind root / --proc /proc "
                        "--dev /dev {}",
                        lines, UsableCores(), command),
            folder);
}

MinimalContainer::MinimalContainer(const Path& folder, int number,
                                   const std::vector<std::string>& argv)
    : scratch_(folder / "bare" / std::to_string(number)) {
  constexpr int kFlags = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWNET |
                         CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD;
  for (const char* part : {"upper", "work", "all"}) MakeFolders(scratch_ / part);
  const std::vector<char*> words = CStrings(argv);
  MinimalContainerPlan plan{.scratch = scratch_.c_str(), .argv = words.data()};
  alignas(16) std::array<char, KiB(32).count> stack{};
  int pidfd = -1;
  const pid_t pid =
      Check(clone(EnterMinimalContainer, stack.end(), kFlags, &plan, &pidfd), "clone");
  process_.emplace(pid, Fd(pidfd));
  errno = plan.failure;
  if (errno != 0) throw SystemError("enter a bare container");
}

MinimalContainer::~MinimalContainer() {
  process_.reset();
  BestEffort("remove a scratch folder", [&] { RemoveTree(scratch_); });
}

void MinimalContainer::Wait() {
  if (!process_->Wait().ok()) throw Error(Code::kInternal, "a bare container's command failed");
}

void MinimalContainer::Kill() { process_->Signal(SIGKILL); }

void RunStepsInPodman(const Path& folder, const std::vector<std::string>& steps, int containers,
                      int at_once) {
  FindProgram("podman", "podman");
  std::string script = fmt::format(
      R"(id=$({0} run {1} --detach --workdir=/workspace --rootfs "$PWD/root:O" /bin/sleep infinity)
trap "{0} rm --force --time=0 $id" EXIT
)",
      kPodman, kPodmanRunOptions);
  for (const std::string& step : steps) {
    script += fmt::format("{} exec $id /bin/sh -c {}\n", kPodman, ShellQuote(step));
  }
  WriteFile(folder / "steps.sh", script);
  WriteFile(folder / "engine.sh",
            fmt::format("{}seq {} | xargs -P{} -n1 bash -e steps.sh >/dev/null",
                        kIsolateEngineScript, containers, at_once));
  HostShell("unshare --mount --net bash -e engine.sh", folder);
}

TimingSamples TimeEngine(const Path& folder, const std::string& engine, int count) {
  FindProgram(engine, engine);
  WriteFile(folder / "config.json", kOciBundleConfig);
  WriteFile(folder / "engine.sh", fmt::format(R"({}
for _ in $(seq {}); do
  start=${{EPOCHREALTIME/[.,]}}
  {} >&2
  echo $((${{EPOCHREALTIME/[.,]}} - start))
done > microseconds)",
                                              kIsolateEngineScript, count, EngineCommand(engine)));
  HostShell("unshare --mount --net bash -e engine.sh", folder);
  TimingSamples timings;
  const std::string lines = ReadFile(folder / "microseconds");
  for (const std::string_view line : Words(lines)) {
    timings.Add(std::chrono::microseconds(ParseNumber<int64_t>(line).value()));
  }
  return timings;
}

}  // namespace dsec::cli
