#include "base/fiber/fiber_thread.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace dsec {
namespace {

TEST(FiberThreadTest, WorkRunsOnTheOtherThreadAndCanCallBack) {
  RunFibers([] {
    const FiberThread own = FiberThread::Current();
    const OwnedFiberThread other;
    const auto thread_id = [] { return std::this_thread::get_id(); };
    EXPECT_NE(other.get().Run(thread_id), thread_id());
    EXPECT_EQ(other.get().Run([&] { return own.Run(thread_id); }), thread_id());
    EXPECT_THROW(other.get().Run([] { throw Error(Code::kBusy, "no room"); }), Error);
  });
}

TEST(FiberThreadTest, CancellingTheCallerCancelsTheWorkUnlessItIsShielded) {
  RunFibers([] {
    const OwnedFiberThread other;
    std::vector<std::string> events;
    FiberGroup callers;
    callers.Spawn([&] {
      EXPECT_THROW(other.get().Run([] { SleepFor(24h); }), Cancelled);
      events.emplace_back("cancelled");
      const CancellationShield shield;
      // A client that is cleaning up asks IsCancelled, to stop retrying an unreachable server.
      other.get().Run([] {
        do {
          SleepFor(1ms);
        } while (!IsCancelled());
      });
      events.emplace_back("cleaned up");
    });
    Yield();
    callers.Abort();
    EXPECT_THAT(events, testing::ElementsAre("cancelled", "cleaned up"));
  });
}

TEST(FiberThreadTest, ACancelledFiberCanStopItsThread) {
  RunFibers([] {
    int stopped = 0;
    for (int i = 0; i < 100; ++i) {
      FiberGroup owners;
      owners.Spawn([&] {
        {
          const OwnedFiberThread other;
          EXPECT_THROW(SleepFor(24h), Cancelled);
        }
        ++stopped;
      });
      Yield();
    }
    EXPECT_EQ(stopped, 100);
  });
}

TEST(FiberThreadTest, ManyThreadsCanUseAnObjectThroughItsOwnThread) {
  RunFibers([] {
    const FiberThread own = FiberThread::Current();
    const std::array<OwnedFiberThread, 4> others;
    int count = 0;
    FiberGroup callers;
    for (int i = 0; i < 1000; ++i) {
      callers.Spawn([&, i] { others.at(i % 4).get().Run([&] { own.Run([&] { ++count; }); }); });
    }
    callers.Join();
    EXPECT_EQ(count, 1000);
  });
}

}  // namespace
}  // namespace dsec
