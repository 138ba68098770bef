#include "cli/job_output.h"

#include <algorithm>

#include <fmt/format.h>

#include "cli/terminal.h"

namespace dsec {
namespace {

void PrintResults(Database& database, const Job& job, bool with_passed, int64_t most) {
  Table table({"ROLLOUT", "TASK", "SAMPLE", "STATUS", "REWARD", "STEPS", "NOTE"});
  ForEachResult(database, job, [&](const RolloutResult& result) {
    if (!with_passed && result.status == Status::kPassed) return true;
    if (most-- == 0) {
      table.Add({"..."});
      return false;
    }
    table.Add({result.rollout, result.task, std::to_string(result.sample),
               std::string(NameOf(result.status)), FormatReward(result.reward),
               std::to_string(result.steps), NoteOn(result)});
    return true;
  });
  table.Print();
}

}  // namespace

std::string FormatReward(std::optional<double> reward) {
  return reward ? fmt::format("{:.4g}", *reward) : "-";
}

std::string NoteOn(const RolloutResult& result) {
  std::vector<std::string> notes;
  if (result.ending.value_or(Ending::kDone) != Ending::kDone) {
    notes.emplace_back(NameOf(result.ending.value_or(Ending::kDone)));
  }
  const auto gravest = std::ranges::max_element(result.findings, {}, &Finding::severity);
  if (gravest != result.findings.end() && gravest->severity != Severity::kNote) {
    notes.push_back(fmt::format("{}: {}", NameOf(gravest->severity), gravest->rule));
  }
  if (result.error) notes.push_back(*result.error);
  if (result.status == Status::kFailed && !result.detail.empty()) notes.push_back(result.detail);
  if (result.restores > 0) {
    notes.push_back(fmt::format("restored {}, {} replayed", Count(result.restores, "time"),
                                Count(result.replayed, "command")));
  }
  return fmt::format("{}", fmt::join(notes, "; "));
}

std::string DescribeFinding(const Finding& finding) {
  return fmt::format("{}: {}{}: {}", NameOf(finding.severity), finding.rule,
                     finding.step ? fmt::format(" at step {}", *finding.step) : "",
                     Replace(finding.evidence, "\n", "\\n"));
}

void PrintSummary(const Summary& summary) {
  const auto line = [](std::string_view label, const std::string& text) {
    Print(fmt::format("{:<12} {}", label, text));
  };
  line("job", fmt::format("{} ({}), {}", summary.job.text, summary.name, NameOf(summary.state)));
  line("rollouts",
       fmt::format("{} of {}: {} passed, {} failed, {}{}", summary.rollouts,
                   Count(summary.tasks, "task"), summary.passed, summary.failed,
                   Count(summary.errors, "error"),
                   summary.pending > 0 ? fmt::format(", {} pending", summary.pending) : ""));
  line("mean reward",
       fmt::format("{}, over {} of {} ({:.4g}% coverage)", FormatReward(summary.mean_reward),
                   summary.passed + summary.failed, Count(summary.rollouts, "rollout"),
                   100 * summary.coverage));
  std::vector<std::pair<std::string, double>> estimates(summary.pass_at_k.begin(),
                                                        summary.pass_at_k.end());
  std::ranges::sort(estimates, {}, [](const auto& estimate) { return std::stoll(estimate.first); });
  for (const auto& [k, estimate] : estimates) line("pass@" + k, FormatReward(estimate));
  if (summary.flagged > 0) {
    line("flagged", fmt::format("{}; see: dsec audit {}", Count(summary.flagged, "rollout"),
                                summary.job.text));
  }
  line("audit head", summary.audit_head);
  line("time", Format(FromSeconds(std::min(summary.seconds, Seconds(kLongestDuration)))));
  for (const std::string& warning : summary.warnings) line("note", warning);
}

void PrintAllResults(Database& database, const Job& job) {
  PrintResults(database, job, true, INT64_MAX);
}

void PrintHighlights(Database& database, const Job& job, const Summary& summary) {
  constexpr int64_t kSmallJob = 24;
  constexpr int64_t kFewFailures = 10;
  const bool is_small = summary.rollouts <= kSmallJob;
  if (!is_small && summary.passed == summary.rollouts) return;
  PrintResults(database, job, is_small, is_small ? kSmallJob : kFewFailures);
  Print("");
}

}  // namespace dsec
