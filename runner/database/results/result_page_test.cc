#include "runner/database/results/result_page.h"

#include "base/testing/scratch.h"
#include "runner/database/audit_log.h"

namespace dsec::runner {
namespace {

class ResultPageTest : public ::testing::Test {
 protected:
  void AddRollouts(int count) {
    Database& database = jobs_.database();
    database.Run("INSERT INTO images (job, env) VALUES (?, 'e')", job_.key);
    database.Run(
        "INSERT INTO tasks (job, task, id, line, env, fields) VALUES (?, 0, 't', 1, 'e', '')",
        job_.key);
    database.Run(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?2) "
        "INSERT INTO rollouts (job, rollout, task, sample) SELECT ?1, i, 0, i FROM n",
        job_.key, count);
    AuditLog(database, job_.key).Begin();
  }

  void Record(int64_t rollout, RolloutStatus status) {
    jobs_.database().Run("UPDATE rollouts SET status = ? WHERE job = ? AND rollout = ?", status,
                         job_.key, rollout);
    AuditLog(jobs_.database(), job_.key).AddResult(rollout);
  }

  // Reads the next page, and returns the numbers of its rollouts.
  std::vector<int64_t> ReadNext() {
    page_ = ReadResultsAfter(jobs_, job_, page_.cursor);
    std::vector<int64_t> numbers;
    numbers.reserve(page_.results.size());
    for (const ResultWithCursor& each : page_.results) numbers.push_back(each.result.number);
    return numbers;
  }

  TestFolder folder_;
  JobDatabase jobs_{Home{folder_.path()}};
  OwnedJob owned_ = jobs_.Create("followed", {});
  Job job_ = owned_.job;
  ResultPage page_;
};

TEST_F(ResultPageTest, APageHasOnlyTheResultsThatWereRecordedAfterItsCursor) {
  AddRollouts(4);
  Record(3, RolloutStatus::kPassed);
  Record(1, RolloutStatus::kFailed);
  EXPECT_EQ(ReadNext(), (std::vector<int64_t>{3, 1}));
  const int64_t cursor_of_first = page_.results.at(0).cursor;
  EXPECT_TRUE(ReadNext().empty());
  Record(2, RolloutStatus::kError);
  EXPECT_EQ(ReadNext(), std::vector<int64_t>{2});
  page_.cursor = cursor_of_first;
  EXPECT_EQ(ReadNext(), (std::vector<int64_t>{1, 2}));
}

TEST_F(ResultPageTest, AnErrorThatWasRetriedGivesWayToTheNewResult) {
  AddRollouts(2);
  Record(1, RolloutStatus::kError);
  Record(2, RolloutStatus::kPassed);
  Record(1, RolloutStatus::kPending);
  EXPECT_EQ(ReadNext(), std::vector<int64_t>{2});
  Record(1, RolloutStatus::kPassed);
  EXPECT_EQ(ReadNext(), std::vector<int64_t>{1});
  page_.cursor = 0;
  EXPECT_EQ(ReadNext(), (std::vector<int64_t>{2, 1}));
}

TEST_F(ResultPageTest, ManyResultsComeInSeveralPages) {
  constexpr int kRollouts = 1200;
  AddRollouts(kRollouts);
  Transaction transaction(jobs_.database());
  for (int rollout = 1; rollout <= kRollouts; ++rollout) Record(rollout, RolloutStatus::kPassed);
  transaction.Commit();
  const size_t in_first = ReadNext().size();
  EXPECT_TRUE(page_.more);
  EXPECT_EQ(in_first + ReadNext().size(), kRollouts);
  EXPECT_FALSE(page_.more);
}

TEST_F(ResultPageTest, ACursorThatTheJobHasNotReachedIsRefused) {
  AddRollouts(1);
  EXPECT_THROW(ReadResultsAfter(jobs_, job_, 2), Error);
  EXPECT_THROW(ReadResultsAfter(jobs_, job_, -1), Error);
}

}  // namespace
}  // namespace dsec::runner
