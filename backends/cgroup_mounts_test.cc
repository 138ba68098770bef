#include "backends/cgroup_mounts.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace dsec::backend {
namespace {

using testing::Pair;

TEST(FindCgroupsTest, Version2PutsEveryControllerInOneFolder) {
  const CgroupFolders own =
      FindCgroups("0::/user.slice/a:b.scope\n",
                  "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
  EXPECT_TRUE(own.unified);
  EXPECT_EQ(own.folders.at(Controller::kMemory), "/sys/fs/cgroup/user.slice/a:b.scope");
  EXPECT_EQ(own.folders.at(Controller::kFreezer), own.folders.at(Controller::kMemory));
}

TEST(FindCgroupsTest, AHybridHostCountsAsVersion1) {
  const CgroupFolders own =
      FindCgroups("4:memory:/jobs/7\n3:cpuset:/\n2:cpu,cpuacct:/\n0::/\n",
                  "1 0 0:1 / /c/unified rw - cgroup2 cgroup2 rw\n"
                  "2 0 0:2 / /c/cpuset rw - cgroup cgroup rw,cpuset\n"
                  "3 0 0:3 / /c/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
                  "4 0 0:4 / /c/memory rw - cgroup cgroup rw,memory\n");
  EXPECT_FALSE(own.unified);
  EXPECT_THAT(own.folders, testing::ElementsAre(Pair(Controller::kMemory, "/c/memory/jobs/7"),
                                                Pair(Controller::kCpu, "/c/cpu,cpuacct")));
}

TEST(FindCgroupsTest, AMountOfASubtreeCountsOnlyIfWeAreInIt) {
  const std::string mounts = "1 0 0:1 /docker/abc /c/pids rw - cgroup cgroup rw,pids\n";
  EXPECT_EQ(FindCgroups("1:pids:/docker/abc/x\n", mounts).folders.at(Controller::kPids),
            "/c/pids/x");
  EXPECT_TRUE(FindCgroups("1:pids:/elsewhere\n", mounts).folders.empty());
}

}  // namespace
}  // namespace dsec::backend
