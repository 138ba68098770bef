// With a shared store, a job goes on through a further gateway while the first is away.

#include <csignal>

#include "cli/testing/cluster_fixture.h"

namespace dsec::cli {
namespace {

using testing::IsEmpty;
using testing::StartsWith;

class GatewayLossTest : public ClusterTest {
 protected:
  void SetUp() override {
    ClusterTest::SetUp();
    if (IsSkipped()) return;
    UseSharedStore(gateway());
    StartGateway();
    node_ = &UseSharedStore(NewServer());
    node_->Join(gateway(), "a", {"--orphan-timeout", "1m"});
    team_ = AddProject("team", {"--roles", "view,run,publish"});
    other_ = AddProject("other", {"--roles", "view,run,publish"});
    second_ = &UseSharedStore(NewServer());
    second_->Start({"cluster", "serve", "--join", gateway().url()});
    home().environment()["DSEC_URL"] = second_->url();
    home().environment()["DSEC_TOKEN"] = team_;
  }

  DsecServer& UseSharedStore(DsecServer& server) {
    server.EmptyStore();
    server.home().environment()["DSEC_STORE"] = shared();
    return server;
  }

  Path shared() { return home().folder().path() / "shared"; }
  Path annex() { return shared() / "clusters" / gateway().id(); }

  DsecServer* node_ = nullptr;
  DsecServer* second_ = nullptr;
  std::string team_;
  std::string other_;
};

TEST_F(GatewayLossTest, CheckpointsAndGradingGoOnAndTheFirstGatewayCatchesUp) {
  // Only the first gateway knows the image, and nobody has the hidden tests yet.
  home().environment()["DSEC_URL"] = gateway().url();
  Dsec({"shell", kFixtureImage, "--", "echo", "1"});
  home().environment()["DSEC_URL"] = second_->url();
  RemoveTree(node_->home().home().store() / "images");
  gateway().Kill();

  home().folder().Write("tests/check.sh", "seq 4 | diff - log");
  WriteTasks(3);
  // Without that file, two rollouts that run at the same time could make the same layer.
  WriteManifest(Replace(CountingAgent(4, "head -c 8 /dev/urandom > own"),
                        "run = 'seq 4 | diff - log'",
                        "run = 'sh /tests/check.sh'\ncopy = 'tests'\ndest = '/tests'"));
  const Json job = RunJob();
  EXPECT_THAT(job, HasMembers(R"({"passed": 3, "errors": 0})"));
  EXPECT_THAT(ResultColumn("attempts"), testing::Each(1));
  // The tests, and each rollout's final changes and checkpoints.
  EXPECT_GT(ListFolder(annex() / "layers").size(), 4);

  gateway().Restart();
  EXPECT_TRUE(Eventually([&] {
    return ListFolder(annex() / "layers").size() == 4 && ListFolder(annex() / "images").empty();
  })) << HostShell("find .", annex());
  home().environment()["DSEC_URL"] = gateway().url();
  EXPECT_EQ(gateway().home().Run({"gc"}).code, 0);
  EXPECT_THAT(Dsec({"regrade", "--json"}), HasMembers(R"({"passed": 3})"));
  home().Run({"jobs", "rm", Dsec({"status", "--json"})["job"], job["job"]});
  EXPECT_EQ(gateway().home().Run({"gc"}).code, 0);
  EXPECT_THAT(ListFolder(annex() / "layers"), IsEmpty());
}

TEST_F(GatewayLossTest, ASnapshotStaysItsProjectsOwnAndOutlivesBothGateways) {
  Dsec({"push", kFixtureImage, "--json"});
  EXPECT_EQ(RunAs(other_, {"push", kFixtureImage}).code, 0);
  const auto read_secret = [&](DsecServer& gateway, const std::string& token,
                               const Snapshot& from) {
    const Client client = gateway.ClientWithToken(token);
    return OutputOf(OwnedSandbox(client.Create({.image = kFixtureImage, .from = from})),
                    "cat secret");
  };
  read_secret(*second_, other_, {});
  const Sandbox sandbox = second_->ClientWithToken(team_).Create({.image = kFixtureImage});
  const auto save = [&](const std::string& secret) {
    sandbox.WriteFile("secret", secret);
    return sandbox.TakeSnapshot({.kind = SnapshotKind::kChanges, .holder = {"test"}}).value();
  };
  const Snapshot before = save("before");
  gateway().Kill();
  const Snapshot meanwhile = save("meanwhile");

  const auto expect_only_the_team_can_read = [&](DsecServer& gateway) {
    for (const auto& [secret, snapshot] :
         {std::pair("before", &before), {"meanwhile", &meanwhile}}) {
      const Snapshot& from = *snapshot;
      EXPECT_THAT(FailureOf([&] { read_secret(gateway, other_, from); }), StartsWith("not_found"));
      EXPECT_EQ(read_secret(gateway, team_, from), secret);
    }
  };
  expect_only_the_team_can_read(*second_);
  second_->Kill();  // Before it could tell the first gateway about the snapshot.
  gateway().Restart();
  expect_only_the_team_can_read(gateway());
}

TEST_F(GatewayLossTest, SnapshotsGoThroughTheGatewayWhileTheSharedStoreFails) {
  Dsec({"push", kFixtureImage, "--json"});
  const Client client = gateway().ClientWithToken(team_);
  const OwnedSandbox sandbox(client.Create({.image = kFixtureImage}));
  OutputOf(sandbox, "head -c 9M /dev/urandom > large; echo kept > small");
  // Every read and write beneath a file fails.
  for (const Path& folder : {shared() / "layers", shared() / "clusters"}) {
    if (exists(folder)) rename(folder, Path(folder) += ".away");
    WriteFile(folder, "");
  }
  const Snapshot saved =
      sandbox.TakeSnapshot({.kind = SnapshotKind::kChanges, .holder = {"test"}}).value();
  const OwnedSandbox restored(client.Create({.image = kFixtureImage, .from = saved}));
  EXPECT_EQ(restored.ReadFile("small"), "kept\n");
}

}  // namespace
}  // namespace dsec::cli
