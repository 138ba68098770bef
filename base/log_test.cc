#include "base/log.h"

#include <cerrno>

#include "base/fiber/fiber.h"
#include "base/testing/captured_log.h"
#include "base/testing/scratch.h"

namespace dsec::inline base {
namespace {

using testing::ElementsAre;

TEST(LogTest, ContextsNestAndEndWithTheirScope) {
  const CapturedLog log;
  {
    const LogContext job("job 1");
    {
      const LogContext rollout("rollout 2");
      LogError("inner");
    }
    LogInfo("outer");
  }
  LogDebug("none");
  EXPECT_THAT(log.lines(),
              ElementsAre("error [job 1, rollout 2] inner", "info [job 1] outer", "debug [] none"));
}

TEST(LogTest, EachFiberHasItsOwnContextAndPassesItOn) {
  const CapturedLog log;
  RunFibers([] {
    FiberGroup fibers;
    for (const char* name : {"a", "b"}) {
      const LogContext context(name);
      fibers.Spawn([] {
        const LogContext step("step");
        Yield();
        Offload([] { LogInfo("offloaded"); });
      });
    }
    Yield();
    LogInfo("parent");
    fibers.Join();
  });
  EXPECT_THAT(log.lines(),
              testing::UnorderedElementsAre("info [] parent", "info [a, step] offloaded",
                                            "info [b, step] offloaded"));
}

TEST(LogTest, BestEffortLogsAFailureAndSucceedsDoesNot) {
  const CapturedLog log;
  const auto fail = [] { throw Error(Code::kInternal, "the disk is full"); };
  EXPECT_TRUE(BestEffort("do nothing", [] {}));
  EXPECT_FALSE(BestEffort("save the file", fail));
  EXPECT_TRUE(Succeeds([] {}));
  EXPECT_FALSE(Succeeds(fail));
  EXPECT_THAT(log.lines(), ElementsAre("warning [] cannot save the file: the disk is full"));
}

TEST(LogTest, ASecretIsHidden) {
  const CapturedLog log;
  HideInLog("made-up-key-123");
  LogInfo("the key made-up-key-123 is wrong");
  EXPECT_THAT(log.lines(), ElementsAre("info [] the key [hidden] is wrong"));
}

TEST(LogTest, AFailingDestinationDisturbsNothing) {
  int calls = 0;
  const ScopedLogReceiver failing([&](const LogEntry& /*entry*/) {
    ++calls;
    LogError("from within the destination");
    errno = ENOSPC;
    throw SystemError("write");
  });
  errno = EPIPE;
  LogInfo("text");
  EXPECT_EQ(errno, EPIPE);
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace dsec::inline base
