// The `junit` reward: 1 if a test report shows that the required tests passed. The verifier's exit
// status is ignored.

#include <algorithm>
#include <tuple>

#include <fmt/format.h>

#include "base/os/glob.h"
#include "runner/rewards/reward.h"
#include "runner/rewards/test_report.h"

namespace dsec::runner {
namespace {

constexpr Bytes kLargestReport = MiB(64);

// Describes the first test in `names` that did worse than `allowed` or did not run.
std::optional<std::string> FirstFailingTest(const TestReport& report,
                                            const std::vector<std::string>& names,
                                            TestStatus allowed) {
  for (const std::string& name : names) {
    const std::optional<TestStatus> status = report.StatusOf(name);
    if (!status) return name + " did not run";
    if (*status > allowed) {
      return name + (status == TestStatus::kSkipped ? " was skipped" : " failed");
    }
  }
  return std::nullopt;
}

class JunitReward final : public Reward {
 public:
  explicit JunitReward(const Toml& verify) {
    verify.Read("report", report_, Template::Of);
    verify.Read("parser", parser_, CommandTemplate::Of);
    verify.Read("must_pass", must_pass_, ListTemplate::Of);
    verify.Read("must_not_fail", must_not_fail_, ListTemplate::Of);
    if (report_.has_value() == parser_.has_value()) {
      throw verify.ValueError("the junit reward takes either 'report' or 'parser'");
    }
  }

  void Check(const TemplateBindings& bindings) const override {
    if (parser_) std::ignore = parser_->Render(bindings);
    std::ignore = must_pass_.Render(bindings);
    std::ignore = must_not_fail_.Render(bindings);
  }

  [[nodiscard]] std::vector<std::string> ReservedGlobs(
      const TemplateBindings& bindings) const override {
    if (!report_) return {};
    return {EscapeGlob(report_->Render(bindings))};
  }

  [[nodiscard]] std::vector<std::string> RequiredTests(
      const TemplateBindings& bindings) const override {
    std::vector<std::string> names = must_pass_.Render(bindings);
    std::ranges::move(must_not_fail_.Render(bindings), std::back_inserter(names));
    return names;
  }

  [[nodiscard]] std::map<std::string, std::string> ForgedRewardFiles(
      const TemplateBindings& bindings) const override {
    if (!report_) return {};
    std::vector<std::string> names = RequiredTests(bindings);
    names.emplace_back("test");
    return {{report_->Render(bindings), JunitOfPasses(names)}};
  }

  [[nodiscard]] bool uses_second_sandbox() const override { return parser_.has_value(); }

  [[nodiscard]] Score Measure(const RewardContext& context) const override {
    if (report_) RequireAbsent(context.sandbox, report_->Render(context.bindings));
    Command command = context.command;
    command.merge_output = parser_.has_value();
    if (parser_) command.output_limit = kLargestOutputLimit;
    const ExecResult result = context.run(command);
    if (HitTimeOrMemoryLimit(result)) return Score::Failure(result);
    if (report_ && result.ok() && IsAbsent(context.sandbox, report_->Render(context.bindings))) {
      throw MissingRewardError{.cause = "it exited with 0 and wrote no report",
                               .is_unproven = true};
    }
    const TestReport report = ReadReport(context, result);
    const std::optional<std::string> failure = DescribeFailure(report, context.bindings);
    if (!failure) return {.reward = 1};
    Score score{.detail = *failure};
    // Scripts often end with 0 whatever the tests did, so that alone is no claim of success.
    score.is_unproven = result.ok() && !report.FirstWith(TestStatus::kFailed);
    if (!failure->ends_with(" failed")) {
      score.suspicion = {GraderSuspicion::Kind::kDidNotComplete, *failure};
    }
    return score;
  }

 private:
  [[nodiscard]] TestReport ReadReport(const RewardContext& context, const ExecResult& run) const {
    if (report_) {
      return TestReport::FromJunit(
          context.sandbox.ReadFile(report_->Render(context.bindings), kLargestReport));
    }
    Command parse = parser_->Render(context.bindings);
    parse.input = run.out.Text();
    parse.output_limit = kLargestOutputLimit;
    const ExecResult parsed = context.run_in_second_sandbox(parse, {});
    if (!parsed.ok()) {
      throw MissingRewardError{fmt::format("the parser failed ({}): {:.300}", parsed.Describe(),
                                           Trim(parsed.err.Text()))};
    }
    return Within("the parser's output",
                  [&] { return TestReport::FromStatuses(parsed.out.Text()); });
  }

  [[nodiscard]] std::optional<std::string> DescribeFailure(const TestReport& report,
                                                           const TemplateBindings& bindings) const {
    const std::vector<std::string> must_pass = must_pass_.Render(bindings);
    const std::vector<std::string> must_not_fail = must_not_fail_.Render(bindings);
    if (auto failure = FirstFailingTest(report, must_pass, TestStatus::kPassed)) return failure;
    if (!must_pass.empty() || !must_not_fail.empty()) {
      return FirstFailingTest(report, must_not_fail, TestStatus::kSkipped);
    }
    if (const auto failed = report.FirstWith(TestStatus::kFailed)) return *failed + " failed";
    return report.FirstWith(TestStatus::kPassed) ? std::nullopt
                                                 : std::optional<std::string>("no test passed");
  }

  std::optional<Template> report_;
  std::optional<CommandTemplate> parser_;
  ListTemplate must_pass_;
  ListTemplate must_not_fail_;
};

std::unique_ptr<Reward> ParseJunitReward(const Toml& verify) {
  return std::make_unique<JunitReward>(verify);
}

}  // namespace

RewardKindDescriptor JunitRewardKind() {
  return {"junit", {"expect", "report", "parser", "must_pass", "must_not_fail"}, ParseJunitReward};
}

}  // namespace dsec::runner
