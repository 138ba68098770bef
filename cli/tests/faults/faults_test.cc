// Tests host faults one at a time: damaged layers, a full disk, a power cut, missing cgroups,
// resource leaks, and many commands that share one home.

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include <fmt/format.h>

#include "cli/testing/cluster_fixture.h"
#include "cli/testing/node_leaks.h"
#include "cli/testing/small_disk.h"
#include "envspec/store/verified_mark.h"

namespace dsec::cli {
namespace {

using testing::Each;
using testing::HasSubstr;

// Stays in flight until the test lets it go.
constexpr const char* kAwaitGo =
    "touch /dev/shm/held; until [ -e /dev/shm/go ]; do sleep 0.01; done";

class DamageTest : public JobTest {
 protected:
  // Of an image whose workspace has the file "data". Returns that layer's own file.
  Path BuildWorkspace() {
    HostShell(
        "mkdir -p workspace; echo the right data > workspace/data; touch -d @9 workspace/*"
        " workspace",
        home().folder().path());
    home().folder().Write("env.toml", fmt::format(R"(name = "made"
        base.spec = "{}/testdata/examples/python.toml"
        workspace.copy = "workspace")",
                                                  DSEC_SOURCE_FOLDER));
    const Digest layer{Dsec({"build", "env.toml", "--json"})["layers"].back()["digest"]};
    return home().home().store() / "layers" / HexOf(layer) / "erofs";
  }

  static void Overwrite(const Path& layer) {
    WriteAt(Open(layer, O_WRONLY).get(), ReadFile(layer).find("right"), "wrong");
  }
};

TEST_F(DamageTest, ADamagedImageIsAnErrorUntilItIsBuiltAgain) {
  const Path layer = BuildWorkspace();
  WriteManifest("[agent]\nkind = 'nop'\n[verify]\nrun = 'grep right data'", "made");
  for (const char* backend : {"container", "fncall"}) {
    const std::string setting = fmt::format("runtime.backend={}", backend);
    EXPECT_EQ(RunJob({setting})["passed"], 1);
    Overwrite(layer);
    const DsecResult refused = StartRun({setting}).Wait();
    EXPECT_NE(refused.code, 0);
    EXPECT_THAT(refused.err, testing::AllOf(HasSubstr("is damaged"), HasSubstr("build or pull")));
    BuildWorkspace();
    EXPECT_EQ(RunJob({setting})["passed"], 1);
  }
}

TEST_F(DamageTest, ASandboxIsLostWhenItsLayerChangesAndTheNextGetsTheMendedOne) {
  const Path layer = BuildWorkspace();
  const OwnedSandbox first(client().Create({.image = "made"}));
  const OwnedSandbox keeps_it_mounted(client().Create({.image = "made"}));
  Overwrite(layer);
  EXPECT_THAT(FailureOf([&] { OutputOf(first, "cat data"); }), testing::StartsWith("lost"));
  BuildWorkspace();
  EXPECT_EQ(OutputOf(OwnedSandbox(client().Create({.image = "made"})), "cat data"),
            "the right data\n");
}

TEST_F(DamageTest, AStoreThatWasCopiedWithoutItsTimesIsCheckedAndUsed) {
  const Path layer = BuildWorkspace();
  HostShell("touch erofs index", layer.parent_path());
  EXPECT_EQ(home().Run({"shell", "made", "--", "cat", "data"}).out, "the right data\n");
  EXPECT_TRUE(envspec::InodeIfVerified(layer));
}

TEST_F(DamageTest, GcFindsDamageThatLeftNoTrace) {
  const Path layer = BuildWorkspace();
  for (const char* large : {kToolboxImage, "microvm", "vm"}) home().Run({"images", "rm", large});
  EXPECT_THAT(Dsec({"gc", "--verify", "--json"})["damaged"], testing::IsEmpty());
  Overwrite(layer);
  envspec::MarkVerified(layer);
  EXPECT_THAT(Dsec({"gc", "--verify", "--json"}, 1)["damaged"],
              testing::ElementsAre("sha256:" + layer.parent_path().filename().native()));
  BuildWorkspace();
  EXPECT_EQ(home().Run({"shell", "made", "--", "cat", "data"}).out, "the right data\n");
}

// As a power cut may: the database's log loses its end, and every layer that was not synced its
// data.
TEST_F(DamageTest, APowerCutCostsTheNewestRecordsAndNoResult) {
  constexpr int kCount = 16;
  const std::vector<std::string> synced = ListFolder(home().home().store() / "layers");
  WriteTasks(kCount);
  WriteManifest(CountingAgent(6, "echo $RANDOM > own; sleep 0.02"));
  DsecProcess runner = StartRun({"concurrency=4"});
  ASSERT_TRUE(Eventually([&] { return Query("SELECT count(*) FROM commands") > 40; }));
  runner.process().Signal(SIGKILL);
  runner.Wait();
  home().KillNode();

  const Path log = home().home().root / "jobs.db-wal";
  resize_file(log, file_size(log) * 3 / 4);
  remove(home().home().root / "jobs.db-shm");
  for (const std::string& name : ListFolder(home().home().store() / "layers")) {
    const Path file = home().home().store() / "layers" / name / "erofs";
    if (std::ranges::count(synced, name) > 0 || !exists(file)) continue;
    WriteFile(file, std::string(file_size(file), '\0'));
    envspec::MarkVerified(file);
  }

  Dsec({"resume", "--json"});
  EXPECT_THAT(ResultColumn("reward"), testing::AllOf(testing::SizeIs(kCount), Each(1)));
  EXPECT_EQ(Query("SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
  EXPECT_EQ(home().Run({"audit", "--verify"}).code, 0);
}

struct OneDisk {
  std::optional<SmallDisk> disk;
};

class FullDiskTest : protected OneDisk, public JobTest {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "only root can make a disk to fill";
    JobTest::SetUp();
    if (!IsSkipped()) disk.emplace(home().home());
  }
};

TEST_F(FullDiskTest, ACommandThatMetItIsNoResultEvenIfThereIsRoomAgainByItsEnd) {
  const OwnedSandbox idle = Create();
  const OwnedSandbox writer = Create();
  const int64_t process = writer.Start(
      {.command = {.script = fmt::format("{}; echo text > file || touch /dev/shm/failed; "
                                         "until [ -e /dev/shm/end ]; do sleep 0.01; done",
                                         kAwaitGo)}});
  disk->Fill();
  writer.WriteFile("/dev/shm/go", "");
  SleepFor(500ms);
  disk->MakeRoom();
  SleepFor(500ms);
  EXPECT_TRUE(
      Eventually([&] { return OutputOf(writer, "ls /dev/shm/f*") == "/dev/shm/failed\n"; }));
  writer.WriteFile("/dev/shm/end", "");
  EXPECT_THAT(FailureOf([&] {
                while (!writer.Receive({.process = process, .wait = 10s}).ended) {
                }
              }),
              testing::StartsWith("lost: the host ran out of disk"));
  EXPECT_EQ(OutputOf(idle, "echo alive"), "alive\n");
}

TEST_F(FullDiskTest, AnAgentThatFillsItPastItsOwnLimitScoresZero) {
  WriteManifest(
      "[agent]\nkind = 'script'\nsteps = ['for i in $(seq 40); do fallocate -l 60M $i & done; "
      "wait; cat /dev/zero > rest']\n[verify]\nrun = 'true'\n[runtime]\ndisk = '1GiB'");
  home().environment()["DSEC_SCRATCH"] = home().home().root / "scratch";
  home().environment()["DSEC_HOME"] = home().folder().path() / "roomy";
  MakeFolders(home().folder().path() / "roomy");
  create_directory_symlink(home().home().store(), home().folder().path() / "roomy/store");
  RunJob();
  EXPECT_THAT(Results(), testing::ElementsAre(HasMembers(R"({"reward": 0, "ending": "crashed"})")));
}

using WeakHostTest = JobTest;

TEST_F(WeakHostTest, AHostWithoutCgroupsSaysSoInDoctorAndInTheJob) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can hide the cgroups";
  home().launcher() = {"unshare", "--mount", "sh", "-ec", R"(umount -l /sys/fs/cgroup; exec "$@")",
                       "sh"};
  WriteManifest("[agent]\nkind = 'nop'\n[verify]\nrun = 'true'");
  const DsecResult run = home().Run({"run", "eval.toml"});
  EXPECT_EQ(run.code, 0);
  const Json warnings = Dsec({"status", "--json"})["warnings"];
  const std::string doctor = home().Run({"doctor"}).out;
  for (const char* limit : {"memory limit", "cpus limit"}) {
    EXPECT_THAT(run.out + run.err, HasSubstr(limit));
    EXPECT_THAT(Dump(warnings), HasSubstr(limit));
  }
  EXPECT_THAT(doctor, testing::ContainsRegex("partial +memory limit"));
  EXPECT_THAT(doctor, testing::ContainsRegex("missing +cpus limit"));
}

using WearTest = JobTest;

// The benchmark Endurance does this with 50,000, and shows memory too.
TEST_F(WearTest, ANodeKeepsNothingOfItsSandboxes) {
  const NodeResourceUsage early = MeasureNodeAfterChurn(home(), 100);
  const NodeResourceUsage late = MeasureNodeAfterChurn(home(), 400);
  EXPECT_LE(late.descriptors, early.descriptors);
  EXPECT_LE(late.mounts, early.mounts);
}

using CrowdedHomeTest = JobTest;

TEST_F(CrowdedHomeTest, ManyCommandsShareItFromTheStart) {
  constexpr int kJobs = 4;
  home().folder().Write("env.toml", fmt::format(R"(name = "made"
      base.spec = "{}/testdata/examples/python.toml"
      workspace.run = ["cat /proc/sys/kernel/random/uuid > built"])",
                                                DSEC_SOURCE_FOLDER));
  WriteTasks(6);
  WriteManifest(CountingAgent(4), "env.toml");
  std::deque<DsecProcess> jobs;
  while (jobs.size() < kJobs) jobs.push_back(StartRun());

  const std::vector<std::vector<std::string>> others = {{"build", "env.toml"},
                                                        {"gc"},
                                                        {"jobs"},
                                                        {"images"},
                                                        {"sandbox", "ls"},
                                                        {"doctor"},
                                                        {"shell", kFixtureImage, "--", "true"}};
  const auto has_ended = [](DsecProcess& job) { return job.process().WaitUntil(Clock::now()); };
  while (!std::ranges::all_of(jobs, [&](DsecProcess& job) { return has_ended(job).has_value(); })) {
    std::deque<DsecProcess> running;
    for (const auto& arguments : others) running.push_back(home().Start(arguments));
    for (DsecProcess& each : running) EXPECT_EQ(each.Wait().code, 0) << each.ErrSoFar();
  }

  for (DsecProcess& job : jobs) {
    const Json summary = ParseJson(job.Wait().out);
    EXPECT_THAT(summary, HasMembers(R"({"passed": 6, "errors": 0})"));
    EXPECT_EQ(home().Run({"audit", summary["job"], "--verify"}).code, 0);
  }
  EXPECT_EQ(Query("SELECT count(*) FROM attempts"), kJobs * 6);
}

}  // namespace
}  // namespace dsec::cli
