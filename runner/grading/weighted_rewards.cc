#include "runner/grading/weighted_rewards.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace dsec::runner {
namespace {

// Rounding must not make 0.1 + 0.7 fall short of 0.8.
constexpr double kRewardRoundingError = 1e-9;

void AddEvidence(VerifierResult& all, VerifierResult part) {
  all.grade.files.merge(part.grade.files);
  if (part.grade.had_private_copy) all.grade.had_private_copy = true;
  if (!all.no_reward) all.no_reward = std::move(part.no_reward);
  if (all.unproven.empty()) all.unproven = std::move(part.unproven);
  if (all.forgery_attempt.empty()) all.forgery_attempt = std::move(part.forgery_attempt);
  std::ranges::move(part.incidents, std::back_inserter(all.incidents));
  std::ranges::move(part.tripwire.signs, std::back_inserter(all.tripwire.signs));
}

void AddSection(std::string& text, const std::string& name, const std::string& section) {
  if (section.empty()) return;
  text += fmt::format("[{}]\n{}{}", name, section, section.ends_with('\n') ? "" : "\n");
}

}  // namespace

VerifierResult CombineWeightedRewards(const Verifier& verifier,
                                      std::vector<VerifierResult> results) {
  VerifierResult all;
  Grade& grade = all.grade;
  std::vector<std::string> details;
  double total_weight = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    const NamedReward& part = verifier.named_rewards.at(i);
    const Grade& own = results[i].grade;
    total_weight += part.weight;
    grade.reward += part.weight * own.reward;
    grade.named_rewards[part.name] = own.reward;
    details.push_back(fmt::format("{} {:.4g}{}", part.name, own.reward,
                                  own.detail.empty() ? "" : " (" + own.detail + ")"));
    AddSection(grade.out, part.name, own.out);
    AddSection(grade.err, part.name, own.err);
    if (!own.passed && part.weight > 0 && !grade.verdict) grade.verdict = own.verdict;
    grade.grader = std::max(grade.grader, own.grader);  // The least protected.
    AddEvidence(all, std::move(results[i]));
  }
  grade.reward = std::max(grade.reward / total_weight, verifier.lowest_reward);
  grade.passed = grade.reward >= verifier.pass_threshold - kRewardRoundingError;
  grade.verdict = grade.passed ? Verdict::kPassed : grade.verdict.value_or(Verdict::kWrongAnswer);
  grade.detail = fmt::format("{}", fmt::join(details, "; "));
  return all;
}

}  // namespace dsec::runner
