#include "backends/timing/cpu_sample.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "backends/seccomp/syscall_filter.h"
#include "backends/spawner/containment.h"
#include "base/defer.h"
#include "base/testing/scratch.h"

namespace dsec::backend {
namespace {

TEST(CpuSampleTest, AThreadThatWaitsForTheSupervisorIsReady) {
  if (access("/proc/self/wchan", R_OK) != 0) GTEST_SKIP() << "this kernel has no wchan files";
  const std::string filter = CompileSyscallFilter(SyscallFilterProfile::kContainer, 0);
  const pid_t child = Check(fork(), "fork");
  if (child == 0) {
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    Succeeds([&] {
      const Fd listener = LoadSyscallFilter(filter);
      std::ignore = connect(-1, nullptr, 0);  // Nobody answers the listener.
    });
    _exit(1);
  }
  const Defer reap([&] {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  });
  const auto count_ready = [&](InterceptedThreadCountsAs intercepted) {
    CpuSample sample;
    SampleProcess(Open("/proc", O_PATH), child, intercepted, sample);
    return sample.ready_threads;
  };
  EXPECT_TRUE(Eventually([&] {
    return count_ready(InterceptedThreadCountsAs::kAsleep) == 0 &&
           count_ready(InterceptedThreadCountsAs::kReady) == 1;
  }));
}

}  // namespace
}  // namespace dsec::backend
