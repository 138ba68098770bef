#include "backends/host/core_dump_policy.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <fmt/format.h>

#include "sdk/testing/test_home.h"

namespace dsec::backend {
namespace {

TEST(CoreDumpPolicyTest, TheLimitIsPinnedWhereADumpCouldLeaveTheSandbox) {
  const auto judge = [](const char* pattern, const char* suid_dumpable, rlim_t hard_limit) {
    const CoreDumpPolicy policy = CoreDumpPolicy::For(pattern, suid_dumpable, hard_limit);
    return std::pair(policy.pins_limit, policy.capability.support);
  };
  EXPECT_EQ(judge("core", "2", RLIM_INFINITY), std::pair(false, FeatureSupportLevel::kFull));
  EXPECT_EQ(judge("/var/crash/%p", "0", RLIM_INFINITY),
            std::pair(false, FeatureSupportLevel::kFull));
  EXPECT_EQ(judge("/var/crash/%p", "2", RLIM_INFINITY),
            std::pair(true, FeatureSupportLevel::kFull));
  EXPECT_EQ(judge("core", "0", 0), std::pair(true, FeatureSupportLevel::kFull));
  EXPECT_EQ(judge("|/bin/helper", "0", RLIM_INFINITY), std::pair(true, FeatureSupportLevel::kFull));
  EXPECT_EQ(judge("|/bin/helper", "0", 0), std::pair(true, FeatureSupportLevel::kPartial));
  EXPECT_EQ(judge("@/run/socket", "0", RLIM_INFINITY),
            std::pair(true, FeatureSupportLevel::kPartial));
}

class CoreDumpTest : public HomeTest {};

TEST_F(CoreDumpTest, ADumpIsWrittenInsideOnceTheLimitIsRaised) {
  if (CoreDumpPolicy::OfHost().pins_limit ||
      !ReadFile("/proc/sys/kernel/core_pattern").starts_with("core")) {
    GTEST_SKIP() << "this host does not write dumps to the working directory";
  }
  for (const BackendKind backend : {BackendKind::kContainer, BackendKind::kFnCall}) {
    const OwnedSandbox sandbox = Create({.backend = backend});
    const std::string crash = "{ sh -c 'kill -SEGV $$'; } 2> /dev/null; ls | grep -c core";
    EXPECT_EQ(OutputOf(sandbox, crash), "0\n");
    EXPECT_EQ(OutputOf(sandbox, "ulimit -c unlimited; " + crash), "1\n");
  }
}

TEST_F(CoreDumpTest, UnderAPipePatternChangingTheLimitSucceedsAndHasNoEffect) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can show a node another core_pattern";
  // Only the node sees this pattern, in a mount namespace of its own.
  home().folder().Write("pattern", "|/bin/true\n");
  home().launcher() = {"unshare",
                       "--mount",
                       "--propagation=private",
                       "sh",
                       "-c",
                       R"(mount --bind "$0" /proc/sys/kernel/core_pattern && exec "$@")",
                       home().folder().path() / "pattern"};
  const DsecProcess node = home().Start({"node", "serve"});
  ASSERT_TRUE(Eventually([&] { return exists(home().home().socket()); })) << node.ErrSoFar();
  const std::string program = fmt::format(R"(
import ctypes, os, resource
core, both = resource.RLIMIT_CORE, (ctypes.c_long * 2)
for value in 0, -1:
    resource.setrlimit(core, (value, value))
    assert ctypes.CDLL(None).syscall({}, core, both(value, value)) == 0
    assert ctypes.CDLL(None).prlimit(os.getpid(), core, both(value, value), None) == 0
    print(resource.getrlimit(core)[0])
resource.setrlimit(resource.RLIMIT_NOFILE, (9, 9))
print(resource.getrlimit(resource.RLIMIT_NOFILE)[0]))",
                                          SYS_setrlimit);
  for (const BackendKind backend : {BackendKind::kContainer, BackendKind::kFnCall}) {
    const ExecResult result =
        Create({.backend = backend}).Exec({.argv = {"python3", "-c", program}});
    EXPECT_EQ(result.out.Text() + result.err.Text(), "1\n1\n9\n");
  }
}

// A microVM has a core_pattern of its own, which a test may change.
TEST_F(CoreDumpTest, LinuxPipesADumpAtALimitOfZeroButNotOfOne) {
  if (geteuid() != 0) GTEST_SKIP() << "machines are tested only as root";
  home().ShareVmBootSnapshots();
  const OwnedSandbox machine = Create({.backend = BackendKind::kMicroVm});
  machine.Exec({.script = "echo '|/absent' > /proc/sys/kernel/core_pattern"});
  // The kernel logs that it has tried to run the program.
  const auto pipes_at = [&](rlim_t limit) {
    const std::string crash = fmt::format("prlimit --core={} sh -c 'kill -SEGV $$'", limit);
    return machine.Exec({.script = crash + "; dmesg | grep /absent"}).ok();
  };
  EXPECT_FALSE(pipes_at(kCoreLimitWithoutDumps));
  EXPECT_TRUE(pipes_at(0));
}

}  // namespace
}  // namespace dsec::backend
