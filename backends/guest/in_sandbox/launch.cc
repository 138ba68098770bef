#include "backends/guest/in_sandbox/launch.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <map>
#include <memory>
#include <tuple>

#include "base/error.h"
#include "base/os/file.h"
#include "base/text.h"
#include "sdk/api/runtime.h"

namespace dsec::guest {
namespace {

// Maps the number that each file descriptor will have in the child to a copy of it. All copies have
// higher numbers than those, so that one dup2 cannot overwrite the source of another.
using ChildFds = std::map<int, Fd>;

struct ChildArguments {
  const CommandLaunchPlan& plan;
  const ChildFds& child_fds;
  std::vector<char*> argv;
  std::vector<char*> env;
  // Written by the child, which shares the guest's memory until it calls exec.
  enum class LaunchStep : uint8_t { kIdentity, kWorkdir, kProgram } step = LaunchStep::kIdentity;
  int cause = 0;
};

void GiveFdToChild(ChildFds& child_fds, int number, const Fd& fd) {
  child_fds[number] =
      Fd(Check(fcntl(fd.get(), F_DUPFD_CLOEXEC, kStatusFd + 1), "copy a descriptor"));
}

Fd GivePipeToChild(ChildFds& child_fds, int number, const UserAccount& account) {
  Pipe pipe = MakePipe();
  // Opening /dev/stdout checks the pipe's owner.
  if (account.uid != 0) {
    Check(fchown(pipe.read.get(), account.uid, account.gid), "change the owner of a pipe");
  }
  if (number == STDIN_FILENO) std::swap(pipe.read, pipe.write);
  GiveFdToChild(child_fds, number, pipe.write);
  SetNonBlocking(pipe.read.get());
  return std::move(pipe.read);
}

// stdin is a regular file because programs written for contest judges fstat, seek and mmap it.
void GiveInputFileToChild(ChildFds& child_fds, std::string_view content) {
  const Fd file = SealedFile("stdin", content);
  // Before Linux 6.7, a sealed file can be mapped as shared only through a read-only descriptor.
  GiveFdToChild(child_fds, STDIN_FILENO, Open(PathOf(file.get()), O_RDONLY));
}

Fd GiveTerminalToChild(ChildFds& child_fds, WindowSize size, const UserAccount& account) {
  Fd master = Open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK);
  const winsize window{.ws_row = size.rows, .ws_col = size.columns};
  Check(unlockpt(master.get()), "unlock a terminal");
  Check(ioctl(master.get(), TIOCSWINSZ, &window), "set the size of a terminal");
  const Fd peer(
      Check(ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "open a terminal"));
  Check(fchown(peer.get(), account.uid, account.gid), "change the owner of a terminal");
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    GiveFdToChild(child_fds, number, peer);
  return master;
}

LaunchedProcess CreateChildStreams(const CommandLaunchPlan& plan, ChildFds& child_fds) {
  LaunchedProcess launched;
  if (plan.terminal) {
    launched.out = GiveTerminalToChild(child_fds, *plan.terminal, plan.account);
    launched.input = Duplicate(launched.out.get());
  } else {
    // The guest's own standard input is /dev/null.
    if (plan.with_input_pipe) {
      launched.input = GivePipeToChild(child_fds, STDIN_FILENO, plan.account);
    } else if (!plan.input_file.empty()) {
      GiveInputFileToChild(child_fds, plan.input_file);
    }
    launched.out = GivePipeToChild(child_fds, STDOUT_FILENO, plan.account);
    if (plan.merge_output) {
      GiveFdToChild(child_fds, STDERR_FILENO, child_fds[STDOUT_FILENO]);
    } else {
      launched.err = GivePipeToChild(child_fds, STDERR_FILENO, plan.account);
    }
  }
  if (plan.with_status_pipe)
    launched.status_pipe = GivePipeToChild(child_fds, kStatusFd, plan.account);
  if (plan.script) GiveFdToChild(child_fds, kScriptFd, SealedFile("script", *plan.script));
  return launched;
}

// The OOM killer should choose any command before the guest or the node.
void MaximizeOomScore(pid_t pid) {
  const std::string score = "/proc/" + std::to_string(pid) + "/oom_score_adj";
  if (const Fd file(open(score.c_str(), O_WRONLY | O_CLOEXEC)); file) {
    std::ignore = write(file.get(), "1000", 4);
  }
}

void SetStackLimit(Bytes stack) {
  rlimit limit{};
  getrlimit(RLIMIT_STACK, &limit);
  limit.rlim_cur = stack.count;
  setrlimit(RLIMIT_STACK, &limit);
}

// Runs in the vfork child, which shares the guest's memory, so it must not allocate or throw.
int ExecInChild(void* argument) {
  auto& child = *static_cast<ChildArguments*>(argument);
  const CommandLaunchPlan& plan = child.plan;
  const UserAccount& account = plan.account;
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  plan.process_tag.TagProcess(0);
  if (plan.stack) SetStackLimit(*plan.stack);
  if (const sched_param lowest{}; plan.use_sched_idle) sched_setscheduler(0, SCHED_IDLE, &lowest);
  setsid();
  for (const auto& [number, fd] : child.child_fds) dup2(fd.get(), number);
  if (plan.terminal) ioctl(STDIN_FILENO, TIOCSCTTY, 0);

  const bool is_root = account.uid == 0 && account.gid == 0;
  if (is_root || (setgroups(account.groups.size(), account.groups.data()) == 0 &&
                  setgid(account.gid) == 0 && setuid(account.uid) == 0)) {
    child.step = ChildArguments::LaunchStep::kWorkdir;
    if (chdir(plan.workdir.c_str()) == 0) {
      child.step = ChildArguments::LaunchStep::kProgram;
      execvpe(child.argv[0], child.argv.data(), child.env.data());
    }
  }
  child.cause = errno;
  _exit(ExecResult::kCannotRun);
}

pid_t CloneAndExecute(ChildArguments& child) {
  // execvpe copies the argument pointers to the stack when it falls back on a shell.
  const size_t words = (KiB(32).count / sizeof(max_align_t)) + child.argv.size();
  const auto stack = std::make_unique_for_overwrite<max_align_t[]>(words);  // NOLINT(*-c-arrays)
  const pid_t pid =
      clone(ExecInChild, stack.get() + words, CLONE_VM | CLONE_VFORK | SIGCHLD, &child);
  Check(pid, "start", child.argv[0]);
  // The child's change of uid has reset the dumpable flag of the memory that it shared with the
  // guest.
  if (child.plan.account.uid != 0 || child.plan.account.gid != 0) ProtectGuestProcess();
  if (child.cause == 0) return pid;

  waitpid(pid, nullptr, 0);
  errno = child.cause;
  switch (child.step) {
    case ChildArguments::LaunchStep::kIdentity:
      throw SystemError("change user");
    case ChildArguments::LaunchStep::kWorkdir:
      throw SystemError("enter", child.plan.workdir);
    default:
      throw PathError("run", child.argv[0]);
  }
}

// Returns 0 if nothing was started.
pid_t ForkWarm(const CommandLaunchPlan& plan, const ChildFds& child_fds) {
  // The interpreter's sys.stdin has cached that it is seekable, which a pipe or terminal is not.
  if (!plan.invocation || plan.terminal || plan.with_input_pipe) return 0;
  const int input =
      child_fds.contains(STDIN_FILENO) ? child_fds.at(STDIN_FILENO).get() : STDIN_FILENO;
  const std::optional<WarmPython::ForkedProcess> forked = plan.python->Fork(
      *plan.invocation, plan.workdir, plan.account, plan.stack,
      {input, child_fds.at(STDOUT_FILENO).get(), child_fds.at(STDERR_FILENO).get()});
  if (!forked) return 0;
  plan.process_tag.TagProcess(forked->pid);
  forked->Release();
  return forked->pid;
}

}  // namespace

Variables EnvironmentOf(const GuestConfig& settings, const UserAccount& account) {
  Variables env = settings.env;
  env.emplace("PATH", kDefaultPath);
  env.emplace("HOME", account.home);
  return env;
}

// The limit is never RLIM_INFINITY, with which Linux switches to its legacy memory layout, and
// glibc gives each thread only 2 MiB. With a finite limit glibc reserves that much address space
// for each thread, and Linux refuses a reservation that is larger than the machine's memory.
Bytes LargestStack(Bytes memory) {
  struct sysinfo machine{};
  sysinfo(&machine);
  rlimit limit{};
  getrlimit(RLIMIT_STACK, &limit);
  const uint64_t reservable = uint64_t{machine.totalram} * machine.mem_unit / 16 * 15;
  const auto largest = std::min<uint64_t>({memory.count, reservable, limit.rlim_max});
  return MiB(largest / MiB(1).count);
}

LaunchedProcess Launch(const CommandLaunchPlan& plan) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : plan.env) variables.push_back(std::string(name) += "=" + value);
  const auto has_nul = [](const std::string& text) { return text.find('\0') != std::string::npos; };
  if (std::ranges::any_of(plan.argv, has_nul) || std::ranges::any_of(variables, has_nul)) {
    throw Error(Code::kInvalid, "an argument or a variable holds a NUL byte");
  }
  // execvpe searches the caller's PATH, not the one that it passes on.
  if (const auto path = plan.env.find("PATH"); path != plan.env.end()) {
    setenv("PATH", path->second.c_str(), 1);
  }

  ChildFds child_fds;
  LaunchedProcess launched = CreateChildStreams(plan, child_fds);
  ChildArguments child{.plan = plan,
                       .child_fds = child_fds,
                       .argv = CStrings(plan.argv),
                       .env = CStrings(variables)};
  launched.pid = ForkWarm(plan, child_fds);
  if (launched.pid == 0) launched.pid = CloneAndExecute(child);
  MaximizeOomScore(launched.pid);
  return launched;
}

}  // namespace dsec::guest
