#include "backends/guest/starvation.h"

#include <gtest/gtest.h>

namespace dsec::guest {
namespace {

Duration StolenFrom(const std::vector<CpuReading::Thread>& threads, Duration used = {},
                    double share = 1) {
  CpuReading after{.used = used};
  for (pid_t id = 2; const CpuReading::Thread& thread : threads) after.threads[id++] = thread;
  return TimeStolen({}, after, 100ms, share);
}

TEST(StarvationTest, WaitingForOthersIsStolenAndSleepingIsNot) {
  EXPECT_EQ(StolenFrom({{.ran = 10ms, .waited = 90ms}}), 90ms);
  EXPECT_EQ(StolenFrom({{.ran = 10ms, .waited = 20ms}}), 20ms);
  EXPECT_EQ(StolenFrom({{.ran = 1ms}}), 0ms);
  EXPECT_EQ(StolenFrom({{}}), 0ms);
}

TEST(StarvationTest, AWaitThatStillGoesOnCounts) {
  EXPECT_EQ(StolenFrom({{.is_runnable = true}}), 100ms);
}

TEST(StarvationTest, ASandboxGainsNothingByCrowdingItself) {
  const CpuReading::Thread crowded{.ran = 25ms, .waited = 75ms};
  EXPECT_EQ(StolenFrom({crowded, crowded, crowded, crowded}), 0ms);
  EXPECT_EQ(StolenFrom({crowded}, 100ms), 0ms);     // By processes that have ended.
  EXPECT_EQ(StolenFrom({crowded}, {}, 0.25), 0ms);  // By its own quota.
}

}  // namespace
}  // namespace dsec::guest
