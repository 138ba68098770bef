// Prints a job's summary, a comparison or a ranking as Markdown, for `--format markdown`.

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/output/formats/formats.h"
#include "cli/output/job_output.h"
#include "cli/output/ranking_output.h"
#include "cli/output/terminal.h"

namespace dsec::cli {
namespace {

// Wraps untrusted `text` in a code span, the only place where GitHub renders no links, mentions,
// emoji or markup.
std::string CodeSpan(std::string_view text) {
  constexpr size_t kLongest = 200;
  size_t end = std::min(text.size(), kLongest);
  while (end > 0 && end < text.size() && (text[end] & 0xC0) == 0x80) --end;
  std::string line = Replace(EscapeForTerminal(text.substr(0, end)), "\n", " ");
  if (Trim(line).empty()) return "";
  if (end < text.size()) line += "...";
  // Parsers disagree on whether a pipe after two backslashes ends a cell.
  line = Replace(Replace(line, "\\|", "\\ |"), "|", "\\|");
  std::string fence = "`";
  while (Contains(line, fence)) fence += '`';
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", line);
}

class MarkdownTable {
 public:
  MarkdownTable(std::string title, std::vector<std::string> headings)
      : title_(std::move(title)), headings_(std::move(headings)) {}

  void Add(const std::vector<std::string>& cells) {
    if (++count_ <= kMostRows) rows_ += Line(cells);
  }

  // Prints nothing if the table has no rows.
  void Print() const {
    if (count_ == 0) return;
    cli::Print(
        fmt::format("{}{}{}{}{}", title_.empty() ? "" : "### " + title_ + "\n\n", Line(headings_),
                    Line(std::vector<std::string>(headings_.size(), "---")), rows_,
                    count_ > kMostRows ? fmt::format("\nAnd {} more.\n", count_ - kMostRows) : ""));
  }

 private:
  static constexpr int64_t kMostRows = 30;

  static std::string Line(const std::vector<std::string>& cells) {
    return fmt::format("| {} |\n", fmt::join(cells, " | "));
  }

  std::string title_;
  std::vector<std::string> headings_;
  std::string rows_;
  int64_t count_ = 0;
};

void PrintMarkdownSummary(const runner::JobSummary& summary) {
  MarkdownTable figures("", {"Figure", "Value", "95% interval"});
  figures.Add({"Mean reward", "**" + FormatReward(summary.mean_reward) + "**",
               FormatInterval(summary.mean_reward_interval)});
  for (const PassAtKEstimate& pass : PassEstimates(summary)) {
    figures.Add({fmt::format("pass@{}", pass.k), FormatReward(pass.estimate),
                 FormatInterval(pass.interval)});
  }
  figures.Add({"Agent", CodeSpan(DescribeVariant(summary.agent, summary.matrix)), ""});
  figures.Add({"Rollouts", DescribeRollouts(summary), ""});
  for (auto [label, text] : UnusualOutcomes(summary)) {
    label[0] = static_cast<char>(std::toupper(label[0]));
    figures.Add({label, text, ""});
  }
  if (summary.mean_rewards.size() > summary.mean_rewards.count("reward")) {
    figures.Add({"By name", CodeSpan(DescribeNamedRewards(summary.mean_rewards)), ""});
  }
  if (summary.flagged > 0) figures.Add({"Flagged", CountWithNoun(summary.flagged, "rollout"), ""});
  if (const std::string tokens = DescribeTokens(summary); !tokens.empty()) {
    figures.Add({"Tokens", tokens, ""});
  }
  figures.Add({"Time", DescribeTime(summary), ""});
  for (const std::string& warning : summary.warnings) figures.Add({"Note", CodeSpan(warning), ""});
  figures.Print();
}

void PrintMarkdownGroups(const std::vector<runner::TaskBreakdownGroup>& groups) {
  for (auto group = groups.begin(); group != groups.end();) {
    const std::string& field = group->field;
    MarkdownTable table("By " + CodeSpan(field),
                        {"Value", "Tasks", "Passed", "Errors", "Mean reward", "95% interval"});
    for (; group != groups.end() && group->field == field; ++group) {
      std::vector<std::string> cells = TallyCells(group->tally);
      cells.insert(cells.begin(), group->value ? CodeSpan(*group->value) : "(none)");
      table.Add(cells);
    }
    table.Print();
  }
}

void PrintMarkdownRollouts(Database& database, const runner::Job& job) {
  const std::vector<std::string> headings = {"Rollout", "Task", "Reward", "Note"};
  MarkdownTable flagged("Flagged", headings);
  MarkdownTable errors("Errors", headings);
  MarkdownTable failed("Failed", headings);
  runner::ForEachResult(database, job, [&](const runner::RolloutResult& result) {
    const std::vector<std::string> cells = {CodeSpan(result.rollout), CodeSpan(result.task),
                                            FormatReward(result.reward),
                                            CodeSpan(DescribeResultNotes(result))};
    const auto flags = [](const runner::Finding& finding) {
      return finding.severity != runner::Severity::kNote;
    };
    if (std::ranges::any_of(result.findings, flags)) flagged.Add(cells);
    if (result.status == runner::RolloutStatus::kError) errors.Add(cells);
    if (result.status == runner::RolloutStatus::kFailed) failed.Add(cells);
    return true;
  });
  for (const MarkdownTable* table : {&flagged, &errors, &failed}) table->Print();
}

}  // namespace

void PrintMarkdown(runner::JobDatabase& jobs, const runner::Job& job,
                   const std::vector<runner::TaskBreakdownGroup>& groups) {
  const runner::JobSummary summary = runner::Summarize(jobs, job);
  Print(
      fmt::format("## {}: job `{}`, {}\n", CodeSpan(job.name), job.id.text, NameOf(summary.state)));
  PrintMarkdownSummary(summary);
  PrintMarkdownGroups(groups);
  PrintMarkdownRollouts(jobs.database(), job);
}

void PrintMarkdown(const runner::JobComparison& comparison) {
  Print(
      fmt::format("## {} against {}\n", CodeSpan(comparison.b.name), CodeSpan(comparison.a.name)));
  MarkdownTable figures("", {"Figure", "Value"});
  for (const auto& [label, side] : {std::pair("A", &comparison.a), {"B", &comparison.b}}) {
    const std::string variant = CodeSpan(DescribeVariant(side->agent, side->matrix));
    figures.Add({fmt::format("{}, {}{}", label, CodeSpan(side->name),
                             variant.empty() ? "" : ", " + variant),
                 DescribeSide(*side)});
  }
  figures.Add({"Difference", DescribeDifference(comparison)});
  figures.Add({"Tasks", DescribePairedTasks(comparison)});
  figures.Print();
  MarkdownTable flips("Flipped", {"Task", "Now", "A", "B"});
  for (const runner::FlippedTask& flip : comparison.flipped) {
    flips.Add({CodeSpan(flip.task), std::string(NameOf(flip.now)), FormatReward(flip.a),
               FormatReward(flip.b)});
  }
  flips.Print();
}

void PrintMarkdown(const runner::JobRanking& ranking) {
  Print("## Ranking\n\n" + DescribeRankedTasks(ranking) + "\n");
  MarkdownTable sides("", {"Rank", "Job", "Agent", "Mean reward", "Interval", "Difference",
                           "Paired interval", "Better", "Worse", "Errors"});
  std::vector<std::string> headings = {"Task"};
  for (const runner::RankedSide& ranked : ranking.ranking) {
    headings.push_back(CodeSpan(ranked.side.name));
    std::vector<std::string> cells = RankingCells(ranked);
    cells.insert(cells.begin(), {std::to_string(ranked.rank), headings.back(),
                                 CodeSpan(DescribeVariant(ranked.side.agent, ranked.side.matrix))});
    sides.Add(cells);
  }
  sides.Print();
  for (const std::string& name : ranking.ungraded) {
    Print(CodeSpan(name) + " graded no task, and is not ranked.\n");
  }
  MarkdownTable changed("Changed", headings);
  for (const runner::MixedOutcomeTask& task : ranking.changed) {
    std::vector<std::string> cells = {CodeSpan(task.task)};
    for (const double mean : task.mean_rewards) cells.push_back(FormatReward(mean));
    changed.Add(cells);
  }
  changed.Print();
}

}  // namespace dsec::cli
