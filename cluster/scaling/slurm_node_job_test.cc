#include "cluster/scaling/slurm_node_job.h"

#include "base/testing/scratch.h"
#include "cluster/scaling/slurm_provider.h"

namespace dsec::cluster {
namespace {

// Of the options that dsec adds, those that ask for the whole machine.
std::string WholeMachineOptions(const std::string& given) {
  std::string added;
  for (const std::string& option :
       SlurmNodeJob{{.settings = {.sbatch_args = {given}}}}.Options("")) {
    if (option == "--exclusive" || option == "--mem=0") added += option;
  }
  return added;
}

TEST(NodeJobTest, AJobIsAWholeMachineButForWhatTheUserChooses) {
  EXPECT_EQ(WholeMachineOptions("--mem-bind=local"), "--exclusive--mem=0");
  EXPECT_EQ(WholeMachineOptions("--mem-per-cpu=1G"), "--exclusive");
  for (const char* share : {"-c4", "--cpus-per-task=4", "-s", "--oversubscribe"}) {
    EXPECT_EQ(WholeMachineOptions(share), "") << share;
  }
}

TEST(PartitionUsageTest, APartitionHasRoomUntilMoreThanFourFifthsAreTakenOrAwaited) {
  const PartitionUsage usage{.nodes = 5, .cpus = 10, .idle_cpus = 4};
  EXPECT_EQ(usage.CountRoom(0), 2);
  EXPECT_EQ(usage.CountRoom(1), 1);
  EXPECT_EQ(usage.CountRoom(9), 0);
  EXPECT_EQ((PartitionUsage{.nodes = 5, .cpus = 10, .idle_cpus = 1}.CountRoom(0)), 0);
  EXPECT_EQ(PartitionUsage().CountRoom(0), INT64_MAX);
}

TEST(NodeJobTest, OnlyTheLogsOfRunningAndRecentJobsAreKept) {
  const TestFolder folder;
  for (const char* name : {"node-8.log", "node-9.log", "node-9.1.log", "node-9-layers.log",
                           "node-9.out", "node-10.log", "runner.log"}) {
    folder.Write(name, "");
  }
  SlurmNodeJob{{.logs = folder.path()}}.RemoveOldLogs({"8"}, 1);
  EXPECT_THAT(ListFolder(folder.path()),
              testing::ElementsAre("node-10.log", "node-8.log", "runner.log"));
}

}  // namespace
}  // namespace dsec::cluster
