#include "cluster/node/admission.h"

#include "base/testing/scratch.h"

namespace dsec {
namespace {

TEST(AdmissionTest, EachShortageRefusesByName) {
  const auto verdict = [](auto HostState::* member, auto value) {
    HostState host{.sandboxes = 3200,
                   .descriptor_limit = 20'000,
                   .tasks = 4000,
                   .pid_limit = 32'768,
                   .memory_available = GiB(8),
                   .memory_total = GiB(24),
                   .disk_free = GiB(50)};
    host.*member = value;
    return FailureOf([&] { Admit(host); });
  };
  EXPECT_EQ(verdict(&HostState::sandboxes, 3200), "no error");
  EXPECT_THAT(verdict(&HostState::sandboxes, 5000), testing::ContainsRegex("^busy.*open files"));
  EXPECT_THAT(verdict(&HostState::tasks, 30'000), testing::ContainsRegex("^busy.*process ids"));
  EXPECT_THAT(verdict(&HostState::memory_available, GiB(1)),
              testing::ContainsRegex("^busy.*memory"));
  EXPECT_THAT(verdict(&HostState::disk_free, MiB(100)), testing::ContainsRegex("^busy.*disk"));
}

}  // namespace
}  // namespace dsec
