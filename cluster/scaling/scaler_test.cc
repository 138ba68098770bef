#include "cluster/scaling/scaler.h"

#include "base/testing/scratch.h"

namespace dsec::cluster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

// Its machines are numbered from 1, and stay pending until a test changes them.
class FakeNodeProvider final : public NodeProvider {
 public:
  RequestedMachine Request(NodePool pool) override {
    const std::string id = std::to_string(++requests);
    if (refusal) throw Error(*refusal);
    return machines.emplace_back(RequestedMachine{.id = id, .name = "machine " + id, .pool = pool});
  }
  std::vector<RequestedMachine> List() override { return machines; }
  void ReleaseIfPending(const std::string& id) override {
    std::erase_if(machines, [&](const RequestedMachine& each) {
      return each.id == id && each.state == RequestedMachine::State::kPending;
    });
  }
  void ReleaseAll() override { machines.clear(); }
  int EstimateCoresPerMachine() override { return 2; }
  int64_t CountRoomInMainPool() override { return room; }
  [[nodiscard]] std::string HintForFailedNodes() const override { return "check the machines"; }

  std::vector<RequestedMachine> machines;
  int64_t room = INT64_MAX;
  std::optional<Error> refusal;
  int requests = 0;
};

// A node has two cores, and so is expected to hold eight sandboxes.
class ScalerTest : public testing::Test {
 protected:
  void StartScaler(const ScalingSettings& settings) {
    scaler_.emplace(
        registry_, demand_, provider_, settings,
        [this](const std::string& message) { messages_.push_back(message); },
        [this] { return now_; });
    scaler_->Step();
  }

  void Advance(Duration time) {
    for (const Deadline end = now_ + time; now_ < end; scaler_->Step()) now_ += 1s;
  }

  void Want(int sandboxes) {
    demand_.Declare("client", sandboxes);
    Advance(1s);
  }

  // Runs the machine `id`, whose node then joins.
  void Join(const std::string& id, int64_t sandboxes = 0, int cores = 2) {
    std::ranges::find(provider_.machines, id, &RequestedMachine::id)->state =
        RequestedMachine::State::kRunning;
    Heartbeat heartbeat{.node = NodeInfo{.id = id, .cores = cores},
                        .contact = NodeContact{.url = "http://127.0.0.1:1"},
                        .allocation = id};
    heartbeat.load.projects[kRootProject].sandboxes = sandboxes;
    nodes_.push_back({heartbeat});
    registry_.ReplaceMembers(nodes_);
  }

  [[nodiscard]] std::vector<NodePool> Pools() const {
    std::vector<NodePool> pools;
    pools.reserve(provider_.machines.size());
    for (const RequestedMachine& each : provider_.machines) pools.push_back(each.pool);
    return pools;
  }

  void FailToStart(size_t index) {
    provider_.machines.at(index).start_failure = Error(Code::kUnsupported, "no such image");
    Advance(6s);
  }

  [[nodiscard]] std::vector<std::string> Draining() const {
    std::vector<std::string> ids;
    for (const auto& [id, node] : registry_.members()) {
      if (node->must_drain) ids.push_back(id);
    }
    return ids;
  }

  Deadline now_ = Deadline() + 1h;
  FakeNodeProvider provider_;
  NodeRegistry registry_{kDefaultNodeTimeout, StoredNodeIds{.record = [](auto&&...) {}},
                         [](const std::string&) {}};
  DemandTracker demand_;
  std::vector<MirroredNode> nodes_;
  std::vector<std::string> messages_;
  std::optional<Scaler> scaler_;
};

TEST_F(ScalerTest, GrowsWithDemandUpToTheLimitAndAsksOnlyOnce) {
  StartScaler({.max_nodes = 3});
  Advance(1min);
  EXPECT_EQ(provider_.requests, 0);
  Want(9);
  Advance(5min);
  EXPECT_EQ(provider_.requests, 2);
  Want(1000);
  EXPECT_EQ(provider_.requests, 3);
  EXPECT_EQ(demand_.wanted_nodes, 3);
  scaler_->ReleaseAll();
  EXPECT_THAT(provider_.machines, IsEmpty());
}

TEST_F(ScalerTest, ANodeThatHasJoinedCorrectsTheEstimateOfCores) {
  StartScaler({.max_nodes = 9});
  Want(8);
  Join("1", 0, 1);
  Advance(1s);
  EXPECT_EQ(provider_.requests, 2);
}

TEST_F(ScalerTest, AFullClusterGetsOneMoreNode) {
  StartScaler({.max_nodes = 9});
  Want(1);
  Join("1", 1);
  Advance(1s);
  demand_.NoteFull();
  Advance(10s);
  EXPECT_EQ(provider_.requests, 2);
}

TEST_F(ScalerTest, AfterTheIdleTimeoutReleasesPendingMachinesAndDrainsOnlyEmptyNodes) {
  StartScaler({.max_nodes = 3});
  Want(24);
  Join("1", 1);
  Join("2");
  Want(0);
  Advance(50s);
  EXPECT_THAT(provider_.machines, SizeIs(3));
  EXPECT_THAT(Draining(), IsEmpty());
  Advance(20s);
  EXPECT_THAT(provider_.machines, SizeIs(2));
  EXPECT_THAT(Draining(), ElementsAre("2"));
}

TEST_F(ScalerTest, DemandThatReturnsRestartsTheIdleTimeout) {
  StartScaler({});
  Want(1);
  Join("1");
  for (int i = 0; i < 3; ++i) {
    Want(0);
    Advance(50s);
    Want(1);
  }
  EXPECT_THAT(Draining(), IsEmpty());
}

TEST_F(ScalerTest, BacksOffAfterARefusalAndThenRecovers) {
  StartScaler({});
  provider_.refusal = Error(Code::kNotFound, "no such partition");
  Want(1);
  Advance(25s);
  EXPECT_EQ(provider_.requests, 1);
  EXPECT_EQ(demand_.scaling_error.value_or(Error()).message(), "no such partition");
  EXPECT_EQ(demand_.scaling_error.value_or(Error()).code(), Code::kUnsupported);
  provider_.refusal.reset();
  Advance(10s);
  EXPECT_THAT(provider_.machines, SizeIs(1));
  EXPECT_FALSE(demand_.scaling_error);
}

TEST_F(ScalerTest, BacksOffWhenThreeMachinesInARowEndWithoutJoining) {
  StartScaler({});
  Want(1);
  for (int i = 0; i < 3; ++i) {
    EXPECT_FALSE(demand_.scaling_error);
    provider_.machines.clear();
    Advance(6s);
  }
  EXPECT_EQ(provider_.requests, 3);
  EXPECT_THAT(messages_, testing::Contains(HasSubstr("machine 3 ended without joining")));
  EXPECT_EQ(demand_.scaling_error.value_or(Error()).hint(), "check the machines");
}

TEST_F(ScalerTest, AMachineThatCannotStartFailsRequestsWithTheEnginesReason) {
  StartScaler({});
  Want(1);
  FailToStart(0);
  EXPECT_THAT(provider_.machines, IsEmpty());
  EXPECT_EQ(demand_.scaling_error.value_or(Error()).message(), "no such image");
}

TEST_F(ScalerTest, AMachineThatCannotStartIsOnlyReplacedWhileAnotherNodeWorks) {
  StartScaler({.max_nodes = 2});
  Want(16);
  Join("1", 8);
  FailToStart(1);
  EXPECT_FALSE(demand_.scaling_error);
  Advance(35s);
  EXPECT_EQ(provider_.requests, 3);
}

TEST_F(ScalerTest, MachinesThatFailToStartInTurnsFailRequestsToo) {
  StartScaler({.max_nodes = 2});
  Want(16);
  for (int i = 0; i < 2; ++i) {
    FailToStart(0);
    EXPECT_FALSE(demand_.scaling_error);
    Advance(35s);
  }
  FailToStart(0);
  EXPECT_TRUE(demand_.scaling_error);
}

TEST_F(ScalerTest, ARefusalWhileANodeIsLeavingDoesNotFailRequests) {
  StartScaler({.max_nodes = 2});
  Want(8);
  Join("1", 8);
  Advance(1s);
  provider_.refusal = Error(Code::kUnsupported, "exceeded quota");
  registry_.ReplaceMembers({});
  Advance(25s);
  EXPECT_EQ(provider_.requests, 2);
  EXPECT_FALSE(demand_.scaling_error);
  Advance(10s);
  EXPECT_TRUE(demand_.scaling_error);
}

TEST_F(ScalerTest, AMachineThatTheMainPoolHasNoRoomForMovesToTheBurstPool) {
  StartScaler({});
  Want(1);
  provider_.machines.front().should_move_to_burst_pool = true;
  Advance(1min);
  EXPECT_THAT(Pools(), ElementsAre(NodePool::kBurst));
  EXPECT_EQ(provider_.requests, 2);
}

TEST_F(ScalerTest, TheBurstPoolIsUsedWhenTheMainPoolIsFullAndReleasedFirst) {
  provider_.room = 2;
  StartScaler({.max_nodes = 4});
  Want(32);
  EXPECT_THAT(Pools(),
              ElementsAre(NodePool::kMain, NodePool::kMain, NodePool::kBurst, NodePool::kBurst));
  for (const char* id : {"1", "2", "3", "4"}) Join(id);
  Want(16);
  Advance(70s);
  EXPECT_THAT(Draining(), ElementsAre("3", "4"));
}

TEST_F(ScalerTest, ARestartedScalerAdoptsTheMachinesThatItHadAskedFor) {
  StartScaler({.max_nodes = 9});
  Want(16);
  StartScaler({.max_nodes = 9});
  Advance(10s);
  EXPECT_EQ(provider_.requests, 2);
}

}  // namespace
}  // namespace dsec::cluster
