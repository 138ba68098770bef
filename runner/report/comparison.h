// Compares two sets of results task by task, for `dsec compare`.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runner/database/results/results.h"

namespace dsec::runner {

struct ComparedTaskStats {
  TaskStats tally;
  std::optional<Digest> task_digest;
  std::optional<Digest> verify_digest;
};

// One side of a comparison.
struct ComparisonInput {
  std::string name;
  std::map<std::string, ComparedTaskStats> tasks;
  bool is_finished = true;
  AgentLabel agent;
  std::map<std::string, std::string> matrix;

  static ComparisonInput OfJob(JobDatabase& jobs, const Job& job);
  // Reads the output of `dsec results`: JSON Lines or one array, which may be gzipped.
  static ComparisonInput OfFile(const Path& file);
};

// A task that most samples passed on one side, and not on the other.
struct FlippedTask {
  std::string task;
  RolloutStatus now = RolloutStatus::kFailed;
  double a = 0;  // Mean rewards.
  double b = 0;

  static void Fields(auto& self, auto&& field) {
    field("task", self.task);
    field("now", self.now);
    field("a", self.a);
    field("b", self.b);
  }
};

struct ComparedSide {
  std::string name;
  double mean_reward = 0;  // Over the paired tasks, each counting once.
  int64_t unpaired = 0;    // Tasks that the other side lacks, or that either did not grade.
  int64_t errors = 0;
  AgentLabel agent;
  std::map<std::string, std::string> matrix;

  // `total` is the sum of the mean rewards of the `paired` tasks.
  static ComparedSide Of(const ComparisonInput& scores, double total, int64_t paired);

  static void Fields(auto& self, auto&& field) {
    field("name", self.name);
    field("mean_reward", self.mean_reward);
    field("unpaired", self.unpaired);
    field("errors", self.errors);
    AgentLabel::Fields(self.agent, field);
    field("matrix", self.matrix);
  }
};

struct JobComparison {
  ComparedSide a;
  ComparedSide b;
  int64_t paired = 0;
  double difference = 0;  // B's mean reward minus A's.
  std::optional<ConfidenceInterval> interval;
  double confidence = kDefaultConfidence;
  int64_t improved = 0;
  int64_t regressed = 0;
  std::vector<FlippedTask> flipped;  // The largest drop first.

  static void Fields(auto& self, auto&& field) {
    field("a", self.a);
    field("b", self.b);
    field("paired", self.paired);
    field("difference", self.difference);
    field("interval", self.interval);
    field("confidence", self.confidence);
    field("improved", self.improved);
    field("regressed", self.regressed);
    field("flipped", self.flipped);
  }
};

// Throws kInvalid if a task that both sides have differs in its content or in its verifier.
void RequireSameDigests(const ComparisonInput& a, const ComparisonInput& b);

// Throws kInvalid if no task was graded on both sides.
JobComparison Compare(const ComparisonInput& a, const ComparisonInput& b, double confidence);

}  // namespace dsec::runner
