// Where a node finds a group to divide under cgroup v2. scripts/in-vm runs these on any host.

#include <unistd.h>

#include "backends/host/cgroup_mounts.h"
#include "sdk/testing/test_home.h"

namespace dsec {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class CgroupDivisionTest : public HomeTest {
 protected:
  void SetUp() override {
    if (!backend::OwnCgroups().unified || geteuid() != 0 || !exists(Path("/run/systemd/system"))) {
      GTEST_SKIP() << "it takes root, systemd and cgroup v2; scripts/in-vm has them";
    }
    HomeTest::SetUp();
  }

  // All that `script` prints, in a new scope. In it, "$@" is dsec.
  std::string InScope(const std::string& property, const std::string& script) {
    home().launcher() = {"systemd-run", "--scope", "--quiet", "--property", property,
                         "bash",        "-ec",     script,    "script"};
    const DsecResult outcome = home().Run({});
    home().launcher().clear();
    return outcome.out + outcome.err;
  }
};

TEST_F(CgroupDivisionTest, ANodeThatLeavesASharedGroupTakesItsLimitsAlong) {
  const std::string said = InScope("MemoryMax=1000M", R"(
      "$@" doctor
      "$@" sandbox create python --set runtime.memory=2GiB
      "$@" sandbox ls --json)");
  EXPECT_THAT(said, ContainsRegex("ok +memory limit +cgroup v2"));
  EXPECT_THAT(said, ContainsRegex("ok +cpus limit +cgroup v2"));
  EXPECT_THAT(said, HasSubstr("lowered to 810"));
}

TEST_F(CgroupDivisionTest, ANodeCountsOnlyTheCoresThatItsQuotaPaysFor) {
  InScope("CPUQuota=100%", R"("$@" sandbox create python)");
  EXPECT_EQ(client().Node().cores, 1);
}

TEST_F(CgroupDivisionTest, ANodeStaysInItsSlurmJob) {
  EXPECT_THAT(InScope("Description=job", R"(SLURM_JOB_ID=7 "$@" doctor)"),
              ContainsRegex("partial +memory limit"));
}

TEST_F(CgroupDivisionTest, NodesShareAContainersGroupAndTheLastPutsItBack) {
  home().folder().Write("inside.sh", R"(
      umount --lazy /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup
      mount -t tmpfs none /run/systemd
      "$@" sandbox create python >/dev/null
      export FIRST=$DSEC_HOME DSEC_HOME=$DSEC_HOME-second
      "$@" node serve 2>/dev/null &
      until [ -S "$DSEC_HOME"/node-*.sock ]; do kill -0 $!; sleep 0.1; done
      DSEC_HOME=$FIRST "$@" node stop
      "$@" doctor | grep -o '.*memory limit' | tr -s ' '
      cat /proc/self/cgroup
      "$@" node stop; wait
      cat /proc/self/cgroup /sys/fs/cgroup/cgroup.subtree_control
      find /sys/fs/cgroup -mindepth 1 -type d)");
  // As an engine does it: its own processes stay outside.
  EXPECT_EQ(InScope("Delegate=yes", R"x(
      cd "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)"
      mkdir engine container; echo 0 >engine/cgroup.procs
      echo +memory +cpu +pids >cgroup.subtree_control
      unshare --pid --fork --mount-proc sh -c 'echo 0 >container/cgroup.procs; cd /
        exec unshare --cgroup bash -e "$DSEC_HOME/../inside.sh" "$@"' sh "$@")x"),
            "ok memory limit\n0::/dsec-leaf\n0::/\n");
}

}  // namespace
}  // namespace dsec
