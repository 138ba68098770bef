// Isolation and limits, on the real kernel.

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <csignal>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "sdk/testing/test_home.h"

namespace dsec {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// A call is a container too.
class ContainerTest : public HomeTest, public testing::WithParamInterface<BackendKind> {
 protected:
  OwnedSandbox Create(Runtime runtime = {}) {
    runtime.backend = GetParam();
    return HomeTest::Create(runtime);
  }

  // Runs in the node's own folder, with its mounts.
  std::string InNodesFolder(const std::string& script) {
    return HostShell(fmt::format("env --chdir /proc/{}/cwd/.. {}", client().Node().pid, script),
                     "/");
  }
};

// The errno of a raw system call, or 0.
int ErrnoInside(const Sandbox& sandbox, int64_t number, const std::string& arguments) {
  const std::string program = fmt::format(
      "import ctypes; c = ctypes.CDLL(None, use_errno=True); L = ctypes.c_long\n"
      "print(ctypes.get_errno() if c.syscall(*map(L, [{}, {}])) < 0 else 0)",
      number, arguments);
  return ParseNumber<int>(sandbox.Exec({.argv = {"python3", "-c", program}}).out.Text())
      .value_or(-1);
}

TEST_P(ContainerTest, EveryNamespaceIsItsOwn) {
  const OwnedSandbox sandbox = Create();
  for (const std::string kind : {"user", "mnt", "pid", "ipc", "uts", "net", "cgroup"}) {
    const std::string link = "/proc/self/ns/" + kind;
    EXPECT_THAT(OutputOf(sandbox, "readlink " + link),
                testing::AllOf(StartsWith(kind),
                               Not(StartsWith(std::filesystem::read_symlink(link).native()))));
  }
  EXPECT_EQ(OutputOf(sandbox, "cat /proc/1/comm; hostname"), "dsec-guest\nsandbox\n");
}

TEST_P(ContainerTest, RootInsideOwnsTheImageAndIsNobodyOutside) {
  const OwnedSandbox sandbox = Create();
  EXPECT_EQ(OutputOf(sandbox, "id -u; stat -c %U:%G /etc/shadow; touch /made; chown 7 /etc/passwd"),
            "0\nroot:shadow\n");
  const auto owner_of = [&](const std::string& name) {
    return std::stoll(InNodesFolder(
        "find . -ignore_readdir_race -maxdepth 4 -name '*-work' -prune -o -path '*-upper/" + name +
        "' -printf %U"));
  };
  EXPECT_GT(owner_of("made"), 65535);
  EXPECT_EQ(owner_of("etc/passwd"), owner_of("made") + 7);
}

TEST_P(ContainerTest, NoHostPathOrDescriptorShows) {
  const OwnedSandbox sandbox = Create();
  EXPECT_THAT(OutputOf(sandbox, "cat /proc/self/mountinfo /proc/self/cgroup"),
              Not(HasSubstr("scratch")));
  EXPECT_EQ(OutputOf(sandbox, "ls /proc/$$/fd"), "0\n1\n2\n");
  EXPECT_EQ(OutputOf(sandbox, "echo $(ls /dev)"),
            "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero\n");
}

TEST_P(ContainerTest, TheHostsLoopbackIsOutOfReach) {
  const Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  const Command connect{
      .argv = {"bash", "-c",
               fmt::format("exec 3<>/dev/tcp/127.0.0.1/{}", ntohs(address.sin_port))}};

  EXPECT_TRUE(Create({.network = Network{NetworkMode::kUnconfinedHost}}).Exec(connect).ok());
  const OwnedSandbox sandbox = Create();
  EXPECT_THAT(sandbox.Exec(connect).err.Text(), HasSubstr("Connection refused"));
  EXPECT_EQ(OutputOf(sandbox, "tail -n +3 /proc/net/dev | cut -d: -f1 | xargs"), "lo\n");
}

TEST_P(ContainerTest, ItsOwnLoopbackWorksByName) {
  EXPECT_TRUE(
      Create()
          .Exec({.argv =
                     {"python3", "-c",
                      "import socket as s; l = s.create_server(('127.0.0.1', 80));"
                      "s.create_connection(('localhost', 80)); s.gethostbyname(s.gethostname())"}})
          .ok());
}

TEST_P(ContainerTest, RefusedCallsFailWhereTheHostWouldLookAtTheirArguments) {
  // Each is harmless, and without the filter fails, or succeeds, in another way.
  struct Case {
    int64_t number;
    std::array<int64_t, 3> arguments;
    int refusal;
  };
  const OwnedSandbox sandbox = Create();
  for (const auto& [number, arguments, refusal] : std::vector<Case>{
           {SYS_unshare, {0}, EPERM},
           {SYS_setns, {-1}, EPERM},
           {SYS_mount, {0}, EPERM},
           {SYS_keyctl, {-1}, EPERM},
           {SYS_bpf, {-1}, EPERM},
           {SYS_io_uring_setup, {0}, EPERM},
           {SYS_perf_event_open, {0}, EPERM},
           {SYS_clone, {CLONE_NEWUSER | CLONE_FS}, EPERM},
           {SYS_clone3, {0}, ENOSYS},
           {SYS_ioctl, {-1, 0x5412}, EPERM},
           {SYS_ioctl, {-1, 0x1'0000'5412}, EPERM},
           {SYS_ioctl, {-1, 0xC028660F}, EPERM},
           {SYS_socket, {AF_VSOCK, -1}, EAFNOSUPPORT},
       }) {
    errno = 0;
    syscall(number, arguments[0], arguments[1], arguments[2], 0, 0);
    EXPECT_NE(errno, refusal) << "on the host, call " << number;
    EXPECT_EQ(ErrnoInside(sandbox, number, fmt::format("{}, 0, 0", fmt::join(arguments, ", "))),
              refusal)
        << "call " << number;
  }
}

TEST_P(ContainerTest, ProcIsMaskedAndReadOnly) {
  const OwnedSandbox sandbox = Create();
  EXPECT_EQ(
      OutputOf(sandbox,
               "cat /proc/kcore /proc/keys /proc/timer_list /proc/kpagecgroup 2>/dev/null | wc -c"),
      "0\n");
  // This one belongs to the sandbox's own namespace, so only the mount stands in the way.
  EXPECT_THAT(OutputOf(sandbox, "echo 1 > /proc/sys/net/ipv4/ip_forward"),
              HasSubstr("Read-only file system"));
  EXPECT_THAT(OutputOf(sandbox, "touch /dev/x; chmod 0 /dev/null"),
              HasSubstr("'/dev/null': Read-only file system"));
  EXPECT_THAT(OutputOf(sandbox, "mknod disk b 8 0"), HasSubstr("not permitted"));
}

TEST_P(ContainerTest, TheGuestIsOutOfReachThoughOtherProcessesAreNot) {
  const OwnedSandbox sandbox = Create();
  EXPECT_EQ(OutputOf(sandbox, "readlink /proc/$$/fd/0 /proc/1/fd/0 /proc/1/exe"), "/dev/null\n");
  EXPECT_EQ(ErrnoInside(sandbox, SYS_ptrace, "16, 1, 0, 0"), EPERM);  // Attach.
  EXPECT_EQ(ErrnoInside(sandbox, SYS_ptrace, "0, 0, 0, 0"), 0);       // Trace me.
  EXPECT_EQ(ErrnoInside(sandbox, SYS_prlimit64, "1, 0, 0, 0"), EPERM);
  sandbox.Exec(
      {.script =
           "ln -s /proc/self/mem mem; ln -s /proc/self/fd/0 fd; kill -KILL 1; kill -KILL -1"});
  EXPECT_THAT(FailureOf([&] { sandbox.WriteFile("mem", "x"); }), StartsWith("forbidden"));
  EXPECT_THAT(FailureOf([&] { sandbox.WriteFile("fd", "x"); }), StartsWith("bad_name"));
  EXPECT_EQ(OutputOf(sandbox, "echo alive"), "alive\n");
}

TEST_P(ContainerTest, SetuidProgramsWork) {
  const OwnedSandbox sandbox = Create();
  sandbox.Exec({.script = "install -m 4755 /usr/bin/id /usr/bin/rootid"});
  EXPECT_EQ(sandbox.Exec({.argv = {"rootid", "-u"}, .user = "nobody"}).out.Text(), "0\n");
}

TEST_P(ContainerTest, MemoryIsLimitedAndTheSandboxLivesOn) {
  if (!HasMemoryCgroup()) GTEST_SKIP() << "there is no memory cgroup to divide";
  const Command eat{.argv = {"python3", "-c", "b'x' * 200_000_000 + b'y'"}};
  EXPECT_TRUE(Create().Exec(eat).ok());
  const OwnedSandbox small = Create({.memory = MiB(64)});
  EXPECT_EQ(small.Exec(eat).exit, Exit::kOutOfMemory);
  EXPECT_EQ(small.Exec({.script = "kill -KILL $$"}).exit, Exit::kSignaled);
}

// This holds with or without a memory cgroup.
TEST_P(ContainerTest, MemoryThatIsHeldCountsWhereverItIsAndOnlyOnce) {
  const OwnedSandbox within_limit = Create({.memory = MiB(96)});
  const Command share{.argv = {"python3", "-c", R"(
import os, time
held = b'x' * 40_000_000
children = [os.fork() or time.sleep(1) or os._exit(0) for _ in range(6)]
assert not any(os.waitpid(child, 0)[1] for child in children))"}};
  EXPECT_TRUE(within_limit.Exec(share).ok());
  for (const std::string hold :
       {"held = b'x' * 200_000_000",
        "[os.fork() or (b'x' * 30_000_000, time.sleep(99)) for _ in range(8)]; os.wait(); exit(1)",
        "file = os.memfd_create(''); [os.write(file, b'x' * 10**6) for _ in range(200)]",
        "file = open('/dev/shm/f', 'wb'); [file.write(b'x' * 10**6) for _ in range(200)]"}) {
    const OwnedSandbox sandbox = Create({.memory = MiB(96)});
    const Command command{
        .argv = {"python3", "-c", "import os, time; " + hold + "; time.sleep(99)"}, .timeout = 5s};
    const ExecResult result = sandbox.Exec(command);
    EXPECT_EQ(result.exit, Exit::kOutOfMemory) << hold;
  }
  const ExecResult later = within_limit.Exec({.argv = {"false"}});
  EXPECT_EQ(later.exit, Exit::kReturned);
  EXPECT_THAT(later.incidents, testing::IsEmpty());
}

TEST_P(ContainerTest, AForkBombEndsAtItsTimeout) {
  if (!Enforces("pids limit")) GTEST_SKIP() << "there is no pids cgroup to divide";
  const OwnedSandbox sandbox = Create({.pids = 64});
  const std::string count = "for i in $(seq 100); do sleep 1000 & done; echo all";
  EXPECT_EQ(OutputOf(Create(), count), "all\n");
  EXPECT_THAT(sandbox.Exec({.script = count, .kill_children = true}).err.Text(), HasSubstr("fork"));
  ASSERT_TRUE(Eventually([&] { return sandbox.Exec({.script = "true | true"}).ok(); }));

  const std::string bomb =
      "import os\nwhile True:\n  try: os.fork() or os.setsid()\n  except OSError: pass";
  EXPECT_EQ(sandbox.Exec({.argv = {"python3", "-c", bomb}, .timeout = 1s}).exit, Exit::kTimedOut);
  EXPECT_TRUE(Eventually(
      [&] { return OutputOf(sandbox, "cat /proc/[0-9]*/comm | grep -c python") == "0\n"; }));
}

TEST_P(ContainerTest, CpuTimeIsLimited) {
  if (!Enforces("cpus limit")) GTEST_SKIP() << "there is no cpu cgroup to divide";
  const Usage usage =
      Create({.cpus = 0.1}).Exec({.script = "while :; do :; done", .timeout = 1s}).usage;
  EXPECT_LT(usage.cpu, usage.wall / 4);
}

TEST_P(ContainerTest, FillingTheDiskEndsTheSandbox) {
  const std::string files = "for i in 1 2 3 4; do head -c 6M /dev/zero > $i; done";
  const std::string deleted =
      "exec 3>a 4>b 5>c 6>d; rm a b c d; for i in 3 4 5 6; do head -c 6M /dev/zero >&$i; done";
  EXPECT_TRUE(Create().Exec({.script = files}).ok());
  for (const std::string& script : {files, deleted}) {
    const OwnedSandbox sandbox = Create({.disk = MiB(16)});
    if (OutputOf(sandbox, "df --output=size -BM / | tail -1 | tr -d ' '") == "16M\n") {
      // The layer has a tmpfs or a quota of that size, so the limit is hard.
      EXPECT_THAT(OutputOf(sandbox, script),
                  testing::ContainsRegex("No space left|quota exceeded"));
      continue;
    }
    sandbox.WriteFile("filling", "");
    EXPECT_NE(InNodesFolder("find . -maxdepth 4 -name filling 2>/dev/null || true"), "");
    EXPECT_THAT(FailureOf([&] { sandbox.Exec({.script = script + "; sleep 60"}); }),
                StartsWith("crashed: the sandbox went past its disk limit"));
    EXPECT_TRUE(Eventually([&] {
      return InNodesFolder("find . -maxdepth 4 -name filling 2>/dev/null || true").empty();
    }));
  }
  EXPECT_FALSE(Create({.disk = MiB(16)}).Exec({.argv = {"truncate", "-s", "1T", "sparse"}}).ok());
}

TEST_P(ContainerTest, MoreLayersThanOneMountOptionCanNameStillStack) {
  const OwnedSandbox source = Create();
  Snapshot deep;
  for (int i = 0; i < 120; ++i) {
    source.WriteFile(std::to_string(i), "");
    deep = source.TakeSnapshot({.kind = SnapshotKind::kBaseline, .holder = {"test"}}).value();
  }
  ASSERT_EQ(deep.baseline.size(), 120);
  EXPECT_EQ(
      OutputOf(OwnedSandbox(client().Create(
                   {.image = kFixtureImage, .runtime = {.backend = GetParam()}, .from = deep})),
               "ls | wc -l"),
      "120\n");
}

TEST_P(ContainerTest, DeletingEverythingHarmsOnlyItself) {
  const OwnedSandbox sandbox = Create();
  sandbox.Exec({.script = "rm -rf --no-preserve-root /"});
  EXPECT_EQ(sandbox.Exec({.argv = {"true"}, .workdir = "/"}).code, ExecResult::kNoSuchProgram);
  EXPECT_EQ(OutputOf(Create(), "echo whole >/dev/null && python3 -c 'print(1)'"), "1\n");
}

TEST_P(ContainerTest, AKillFromOutsideIsALossAndNoCrash) {
  const OwnedSandbox sandbox = Create();
  const std::string processes(Trim(OutputOf(sandbox, "readlink /proc/self/ns/pid")));
  const std::string pid = HostShell(
      fmt::format("for p in $(cat /proc/{}/task/*/children); do\n"
                  "  if [[ $(readlink /proc/$p/ns/pid) == '{}' ]]; then echo $p; fi\ndone",
                  client().Node().pid, processes),
      "/");
  if (pid.empty()) GTEST_SKIP() << "this user cannot tell which process is the guest";
  kill(std::stoi(pid), SIGKILL);
  EXPECT_THAT(FailureOf([&] { sandbox.Exec({.argv = {"sleep", "60"}}); }),
              StartsWith("lost: the sandbox was killed from outside"));
}

TEST_P(ContainerTest, BestEffortCommandsCannotLeaveSchedIdle) {
  const Command leave{.argv = {"python3", "-c",
                               "import os; print(os.sched_getscheduler(0), flush=True)\n"
                               "os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))"}};
  const ExecResult usual = Create().Exec(leave);
  EXPECT_EQ(usual.out.Text() + usual.err.Text(), fmt::format("{}\n", SCHED_OTHER));
  const OwnedSandbox sandbox = Create({.qos = Qos::kBestEffort});
  const ExecResult idle = sandbox.Exec(leave);
  EXPECT_EQ(idle.out.Text(), fmt::format("{}\n", SCHED_IDLE));
  EXPECT_THAT(idle.err.Text(), HasSubstr("PermissionError"));
  EXPECT_EQ(Create({.user = "nobody", .qos = Qos::kBestEffort}).Exec(leave).out.Text(),
            idle.out.Text());
  EXPECT_THAT(OutputOf(sandbox, "chrt -p $$; chrt --other 0 true"),
              testing::AllOf(HasSubstr("SCHED_IDLE"), HasSubstr("not permitted")));
}

INSTANTIATE_TEST_SUITE_P(Backends, ContainerTest,
                         testing::Values(BackendKind::kContainer, BackendKind::kFnCall),
                         [](const auto& each) { return std::string(NameOf(each.param)); });

}  // namespace
}  // namespace dsec
