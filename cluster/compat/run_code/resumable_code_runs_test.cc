#include "cluster/compat/run_code/resumable_code_runs.h"

#include "base/defer.h"
#include "base/testing/scratch.h"
#include "cluster/compat/run_code/http_adapter.h"

namespace dsec::cluster::run_code {
namespace {

using testing::HasSubstr;

constexpr RunCodeWaitLimit kShortWait{1ms};
constexpr RunCodeWaitLimit kLongWait{1min};

// Runs that wait until the test lets them finish, and then answer with their own number.
class PendingRunsTest : public testing::Test {
 protected:
  HttpResponse Post(ResumableCodeRuns& runs, const std::string& identity,
                    const RunCodeWaitLimit& limit) {
    const auto execute = [this](RunCodeWaitState& /*progress*/) {
      const int number = ++started_;
      const Defer count([&] {
        ++ended_;
        changed_.NotifyAll();
      });
      changed_.Await([&] { return may_finish_; });
      if (number <= lost_runs_) throw Error(Code::kLost, "the sandbox was lost");
      return JsonEncoded<RunCodeReply>{"run " + std::to_string(number)};
    };
    return ResponseOfRun([&] { return runs.AwaitReply({identity}, limit, execute); });
  }

  void LetRunsFinish() {
    may_finish_ = true;
    changed_.NotifyAll();
  }

  static std::string RestOf(const HttpResponse& response) {
    std::string body;
    while (const std::optional<std::string> piece = response.more()) body += *piece;
    return body;
  }

  int started_ = 0;
  int ended_ = 0;
  int lost_runs_ = 0;
  bool may_finish_ = false;
  FiberCondition changed_;
};

TEST_F(PendingRunsTest, ARetryCollectsTheResultOfItsFirstTryAndOnlyOnce) {
  RunFibers([&] {
    ResumableCodeRuns runs(1h);
    EXPECT_EQ(Post(runs, "same", kShortWait).status, kTryAgain);
    EXPECT_EQ(Post(runs, "same", kShortWait).status, kTryAgain);
    LetRunsFinish();
    EXPECT_EQ(Post(runs, "other", kLongWait).body, "run 2");
    EXPECT_EQ(Post(runs, "same", kLongWait).body, "run 1");
    EXPECT_EQ(Post(runs, "same", kLongWait).body, "run 3");
  });
}

TEST_F(PendingRunsTest, IdenticalRequestsAtOnceEachHaveTheirOwnRun) {
  RunFibers([&] {
    ResumableCodeRuns runs(1h);
    std::vector<std::string> bodies;
    FiberGroup clients;
    for (int i = 0; i < 2; ++i) {
      clients.Spawn([&] { bodies.push_back(Post(runs, "same", kLongWait).body); });
    }
    ASSERT_TRUE(Eventually([&] { return started_ == 2; }));
    LetRunsFinish();
    clients.Join();
    EXPECT_THAT(bodies, testing::UnorderedElementsAre("run 1", "run 2"));
  });
}

TEST_F(PendingRunsTest, NoClientGetsAThird504) {
  RunFibers([&] {
    ResumableCodeRuns runs(1h);
    EXPECT_EQ(Post(runs, "same", kShortWait).status, kTryAgain);
    EXPECT_EQ(Post(runs, "same", kShortWait).status, kTryAgain);
    // It is unknown which of these two is the retry, and which a new request.
    const HttpResponse one = Post(runs, "same", kShortWait);
    const HttpResponse other = Post(runs, "same", kShortWait);
    ASSERT_EQ(one.status, 200);
    ASSERT_EQ(other.status, 200);
    EXPECT_EQ(one.more(), " ");
    LetRunsFinish();
    EXPECT_EQ(RestOf(one), "run 1");
    EXPECT_EQ(RestOf(other), "run 2");
  });
}

TEST_F(PendingRunsTest, ASandboxThatIsLostOnTheLastTryIsReplaced) {
  RunFibers([&] {
    ResumableCodeRuns runs(1h);
    lost_runs_ = 3;
    LetRunsFinish();
    for (const char* identity : {"same", "same"}) {
      EXPECT_EQ(Post(runs, identity, kLongWait).status, kTryAgain);
    }
    EXPECT_EQ(RestOf(Post(runs, "same", kLongWait)), "run 4");
    lost_runs_ = 100;
    EXPECT_THAT(RestOf(Post(runs, "same", kLongWait)), HasSubstr(R"("status":"SandboxError")"));
  });
}

TEST_F(PendingRunsTest, ALimitOnTheStartGivesEveryTryIts504) {
  RunFibers([&] {
    ResumableCodeRuns runs(1h);
    for (int i = 0; i < 4; ++i) {
      EXPECT_EQ(Post(runs, "same", {.time = 1ms, .is_for_start_only = true}).status, kTryAgain);
    }
    EXPECT_EQ(started_, 1);
  });
}

TEST_F(PendingRunsTest, ARunThatNobodyRetriesIsCancelled) {
  RunFibers([&] {
    ResumableCodeRuns runs(1ms);
    EXPECT_EQ(Post(runs, "same", kShortWait).status, kTryAgain);
    EXPECT_TRUE(changed_.Await([&] { return ended_ == 1; }, After(1min)));
    LetRunsFinish();
    EXPECT_EQ(Post(runs, "same", kLongWait).body, "run 2");
  });
}

TEST(RunCodeRequestTest, AnotherTokenProjectOrBodyIsAnotherRequest) {
  const auto identity = [](const std::string& token, const char* project, const char* body) {
    return IdentityOf({.headers = {{"authorization", "Bearer " + token}}, .body = body}, project);
  };
  EXPECT_EQ(identity("a", "p", "{}"), identity("a", "p", "{}"));
  EXPECT_NE(identity("a", "p", "{}"), identity("b", "p", "{}"));
  EXPECT_NE(identity("a", "p", "{}"), identity("a", "q", "{}"));
  EXPECT_NE(identity("a", "p", "{}"), identity("a", "p", "{ }"));
}

TEST(RunCodeRequestTest, ARequestWaitsAlmostAsLongAsVerlDoes) {
  EXPECT_EQ(RunCodeWaitLimit::OfClient({}).time, 27s);
  EXPECT_EQ(RunCodeWaitLimit::OfClient({.compile_timeout = 1s, .run_timeout = 2s}).time, 10s);
}

}  // namespace
}  // namespace dsec::cluster::run_code
