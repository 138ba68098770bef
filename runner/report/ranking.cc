#include "runner/report/ranking.h"

#include <algorithm>

namespace dsec::runner {
namespace {

constexpr double kRewardRounding = 1e-9;

bool HasGradedTask(const ComparisonInput& side, const std::string& id) {
  const auto task = side.tasks.find(id);
  return task != side.tasks.end() && task->second.tally.graded() > 0;
}

std::vector<std::string> TasksGradedByAll(const std::vector<ComparisonInput>& sides) {
  std::vector<std::string> ids;
  if (sides.empty()) return ids;
  for (const auto& task : sides.front().tasks) {
    const auto has_graded = [&](const ComparisonInput& side) {
      return HasGradedTask(side, task.first);
    };
    if (std::ranges::all_of(sides, has_graded)) ids.push_back(task.first);
  }
  return ids;
}

double TotalRewardOn(const ComparisonInput& side, const std::vector<std::string>& ids) {
  double total = 0;
  for (const std::string& id : ids) total += side.tasks.at(id).tally.mean();
  return total;
}

RankedSide CompareWithBest(const ComparisonInput& side, const ComparisonInput& best,
                           const std::vector<std::string>& ids, double confidence) {
  RankedSide ranked{.side = ComparedSide::Of(side, TotalRewardOn(side, ids), std::ssize(ids))};
  std::vector<TaskMean> means;
  std::vector<TaskMean> differences;
  for (const std::string& id : ids) {
    const double mean = side.tasks.at(id).tally.mean();
    const double difference = mean - best.tasks.at(id).tally.mean();
    means.push_back({mean});
    differences.push_back({difference});
    ranked.difference += difference;
    ranked.better += static_cast<int>(difference > kRewardRounding);
    ranked.worse += static_cast<int>(difference < -kRewardRounding);
  }
  ranked.difference /= static_cast<double>(ids.size());
  ranked.mean_reward_interval = RewardInterval(means, confidence);
  if (&side != &best) ranked.interval = StudentInterval(differences, confidence);
  return ranked;
}

std::vector<MixedOutcomeTask> FindChangedTasks(const std::vector<const ComparisonInput*>& sides,
                                               const std::vector<std::string>& ids) {
  std::vector<MixedOutcomeTask> changed;
  for (const std::string& id : ids) {
    MixedOutcomeTask task{.task = id};
    size_t passing = 0;
    for (const ComparisonInput* side : sides) {
      const TaskStats& tally = side->tasks.at(id).tally;
      task.mean_rewards.push_back(tally.mean());
      if (tally.passed > tally.failed) ++passing;
    }
    if (passing != 0 && passing != sides.size()) changed.push_back(std::move(task));
  }
  return changed;
}

}  // namespace

void RequireSameDigestsInAll(const std::vector<ComparisonInput>& sides) {
  for (size_t later = 1; later < sides.size(); ++later) {
    for (size_t earlier = 0; earlier < later; ++earlier)
      RequireSameDigests(sides[earlier], sides[later]);
  }
}

JobRanking Rank(std::vector<ComparisonInput> sides, double confidence) {
  JobRanking result{.confidence = confidence};
  const auto is_ungraded = [](const ComparisonInput& side) {
    return std::ranges::all_of(side.tasks,
                               [](const auto& task) { return task.second.tally.graded() == 0; });
  };
  for (const ComparisonInput& side : sides) {
    if (is_ungraded(side)) result.ungraded.push_back(side.name);
  }
  std::erase_if(sides, is_ungraded);
  const std::vector<std::string> ids = TasksGradedByAll(sides);
  if (ids.empty()) throw Error(Code::kInvalid, "no task was graded in all of the jobs");
  result.paired = std::ssize(ids);

  std::multimap<double, const ComparisonInput*> by_loss;
  for (const ComparisonInput& side : sides) by_loss.emplace(-TotalRewardOn(side, ids), &side);
  std::vector<const ComparisonInput*> ordered;
  for (const auto& [loss, side] : by_loss) {
    ordered.push_back(side);
    RankedSide ranked = CompareWithBest(*side, *ordered.front(), ids, confidence);
    const bool is_tied = !result.ranking.empty() &&
                         result.ranking.back().difference - ranked.difference <= kRewardRounding;
    ranked.rank = is_tied ? result.ranking.back().rank : std::ssize(ordered);
    result.ranking.push_back(std::move(ranked));
  }
  result.changed = FindChangedTasks(ordered, ids);
  return result;
}

}  // namespace dsec::runner
