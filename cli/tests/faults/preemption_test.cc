// Tests a job during which the runner, the node and the model server all fail at random moments.

#include <csignal>
#include <cstring>
#include <random>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/testing/fake_model.h"
#include "cli/testing/job_fixture.h"

namespace dsec::cli {
namespace {

constexpr int kPreempted = 50;
constexpr int kStepsEach = 10;

class PreemptionTest : public JobTest {
 protected:
  // Each runner has a key of its own, which tells the model who is asking.
  DsecProcess StartRunner(int number) {
    home().environment()["KEY"] = std::to_string(number);
    if (number > 0) return home().Start({"resume"});
    return StartRun({"concurrency=10", "agent.api_key_env=KEY", "agent.pause_after=50ms",
                     "checkpoint.every_steps=3"});
  }

  // A recorded reply names the request that it answered. No request for the same step may follow
  // that one, but from a runner that was already dead.
  void ExpectNoRecordedReplyWasRequestedAgain(const std::vector<FakeModelRequest>& requests) {
    const auto runner_of = [&](size_t i) {
      return std::stoi(requests[i].authorization.substr(strlen("Bearer ")));
    };
    for (const Json& rollout : ResultColumn("rollout")) {
      const Json steps = Dsec({"show", rollout, "--json"})["transcript"];
      for (const Json& step : steps) {
        const size_t answered = std::stoul(step["reply"]["content"].get<std::string>());
        for (size_t i = answered + 1; i < requests.size(); ++i) {
          if (requests[i].prompt != requests[answered].prompt ||
              requests[i].step != requests[answered].step) {
            continue;
          }
          EXPECT_LT(runner_of(i), runner_of(answered)) << rollout << ", step " << step["step"];
        }
      }
    }
  }
};

TEST_F(PreemptionTest, EveryStepTakesEffectOnceAndIsPaidForOnce) {
  FakeModel model([count = 0](const FakeModelRequest& request) mutable {
    const std::string serial = std::to_string(count++);
    SleepFor(20ms);
    if (request.step > kStepsEach) return ModelReplyWith(serial);
    return ModelReplyWith(serial, {"n=$((n + 1)); sleep 0.03; echo $n >> log; sleep 0.03"});
  });
  WriteTasks(kPreempted);
  WriteManifest(fmt::format("prompt = '{{{{id}}}}'\n{}[verify]\nrun = 'seq {} | diff - log'",
                            model.AgentTable(), kStepsEach));
  const size_t layers = CountLayers();

  std::mt19937 random(static_cast<unsigned>(GTEST_FLAG_GET(random_seed)) + 1);
  std::array<int, 3> faults{};
  auto runner = std::make_unique<DsecProcess>(StartRunner(0));
  const auto recorded = [&] { return Query("SELECT count(*) FROM steps"); };
  for (int64_t seen = 0; !runner->process().WaitUntil(Clock::now()); seen = recorded()) {
    // Some progress between faults, since endless failure rightly ends in errors.
    ASSERT_TRUE(Eventually([&] {
      return recorded() > seen || runner->process().WaitUntil(Clock::now());
    })) << runner->ErrSoFar();
    SleepFor(1ms * (random() % 80));
    const size_t fault = random() % faults.size();
    ++faults.at(fault);
    if (fault == 0) {
      runner->process().Signal(SIGKILL);
      runner->Wait();
      runner = std::make_unique<DsecProcess>(StartRunner(faults[0]));
    } else if (fault == 1) {
      home().KillNode();
    } else {
      model.SetAvailability(FakeModel::Availability::kHangsUp);
      SleepFor(1ms * (random() % 300));
      model.SetAvailability(FakeModel::Availability::kAvailable);
    }
  }
  EXPECT_EQ(runner->Wait().code, 0) << runner->ErrSoFar();
  RecordProperty("faults", fmt::format("{}", fmt::join(faults, " ")));
  EXPECT_THAT(faults, testing::Each(testing::Ge(3)));
  EXPECT_THAT(ResultColumn("reward"),
              testing::AllOf(testing::SizeIs(kPreempted), testing::Each(1)));
  EXPECT_THAT(ResultColumn("steps"), testing::Each(kStepsEach + 1));
  EXPECT_GT(Query("SELECT count(replayed) FROM attempts"), 0);
  ExpectNoRecordedReplyWasRequestedAgain(model.requests());
  EXPECT_EQ(Query("SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
  EXPECT_THAT(client().List(), testing::IsEmpty());
  EXPECT_EQ(home().Run({"jobs", "rm", Dsec({"status", "--json"})["job"]}).code, 0);
  EXPECT_TRUE(Eventually([&] { return CountLayers() == layers; }));
}

}  // namespace
}  // namespace dsec::cli
