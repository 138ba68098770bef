// Ranks any number of sets of results on the tasks that all of them graded, for `dsec compare`.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/report/comparison.h"

namespace dsec::runner {

struct RankedSide {
  int64_t rank = 1;  // Sides with the same mean reward have the same rank.
  ComparedSide side;
  std::optional<ConfidenceInterval> mean_reward_interval;
  // The rest compares this side with the first, task by task.
  double difference = 0;
  std::optional<ConfidenceInterval> interval;  // The first side has none.
  int64_t better = 0;
  int64_t worse = 0;

  static void Fields(auto& self, auto&& field) {
    field("rank", self.rank);
    ComparedSide::Fields(self.side, field);
    field("mean_reward_interval", self.mean_reward_interval);
    field("difference", self.difference);
    field("interval", self.interval);
    field("better", self.better);
    field("worse", self.worse);
  }
};

// A task that most samples passed on some sides, and not on others.
struct MixedOutcomeTask {
  std::string task;
  std::vector<double> mean_rewards;  // In the order of the ranking.

  static void Fields(auto& self, auto&& field) {
    field("task", self.task);
    field("mean_rewards", self.mean_rewards);
  }
};

struct JobRanking {
  std::vector<RankedSide> ranking;  // The best first.
  int64_t paired = 0;
  double confidence = kDefaultConfidence;
  std::vector<MixedOutcomeTask> changed;
  std::vector<std::string> ungraded;  // The sides that graded no task, and so are not ranked.

  static void Fields(auto& self, auto&& field) {
    field("ranking", self.ranking);
    field("paired", self.paired);
    field("confidence", self.confidence);
    field("changed", self.changed);
    field("ungraded", self.ungraded);
  }
};

// RequireSameDigests, for each pair of `sides`.
void RequireSameDigestsInAll(const std::vector<ComparisonInput>& sides);

// Throws kInvalid if there is no task that all ranked sides graded.
JobRanking Rank(std::vector<ComparisonInput> sides, double confidence);

}  // namespace dsec::runner
