// The `match` reward: 1 if the completion has the task's answer. It needs no sandbox.

#include <re2/re2.h>

#include <algorithm>
#include <tuple>

#include <fmt/format.h>

#include "runner/model/code_extraction.h"
#include "runner/rewards/reward.h"
#include "runner/rewards/text/answer_comparison.h"

namespace dsec::runner {
namespace {

enum class AnswerKind : uint8_t { kExact, kNumber, kChoice };
constexpr auto Names(AnswerKind /*unused*/) { return std::array{"exact", "number", "choice"}; }

std::unique_ptr<const RE2> ParseAnswerPattern(const Toml& value) {
  RE2::Options options;
  options.set_log_errors(false);
  auto pattern = std::make_unique<const RE2>(value.String(), options);
  if (pattern->ok()) return pattern;
  throw value.ValueError(pattern->error(), "patterns have RE2's syntax, which has no look-around");
}

// Returns the last match, or the first of its groups that took part in it. An empty match, as `.*`
// has at the end of the text, does not count.
std::optional<std::string_view> LastMatch(const RE2& pattern, std::string_view text) {
  const re2::StringPiece whole(text.data(), text.size());
  std::vector<re2::StringPiece> groups(1 + pattern.NumberOfCapturingGroups());
  std::optional<std::string_view> last;
  for (size_t at = 0; at < text.size() && pattern.Match(whole, at, text.size(), RE2::UNANCHORED,
                                                        groups.data(), std::ssize(groups));) {
    at = static_cast<size_t>(groups[0].end() - text.data()) + (groups[0].empty() ? 1 : 0);
    if (groups[0].empty()) continue;
    const auto group = std::find_if(groups.begin() + 1, groups.end(),
                                    [](const auto& each) { return each.data() != nullptr; });
    const re2::StringPiece found = group != groups.end() ? *group : groups[0];
    last.emplace(found.data(), found.size());
  }
  return last;
}

class MatchReward final : public TextReward {
 public:
  explicit MatchReward(const Toml& table)
      : answers_(ListTemplate::Of(table.Require("answer"))),
        where_(table.Require("answer").Where()) {
    table.Read("pattern", pattern_, ParseAnswerPattern);
    table.Read("compare", kind_, &Toml::Enum<AnswerKind>);
  }

  void Check(const TemplateBindings& bindings) const override { std::ignore = AnswersOf(bindings); }

  [[nodiscard]] Score MeasureText(const TextRewardContext& context) const override {
    const std::vector<std::string> answers = AnswersOf(context.bindings);
    const std::string_view reply = Trim(WithoutReasoning(context.completion));
    const std::optional<std::string_view> text = pattern_ ? LastMatch(*pattern_, reply) : reply;
    if (!text) return {.detail = "match.pattern matches nothing in the completion"};
    const std::optional<std::string> given = Comparable(*text);
    if (!given) return {.detail = fmt::format("there is no {} in the answer", NameOf(kind_))};
    if (std::ranges::count(answers, *given) > 0) {
      return {.reward = 1, .detail = fmt::format("it answered '{:.200}'", *given)};
    }
    return {.detail = fmt::format("it answered '{:.200}', not '{:.200}'", *given, answers[0])};
  }

 private:
  // A whole reply ends with its result, while a pattern's match starts with it.
  [[nodiscard]] std::optional<std::string> Comparable(std::string_view text) const {
    if (kind_ == AnswerKind::kExact) return Replace(Trim(text), "\r\n", "\n");
    if (kind_ == AnswerKind::kChoice) return ChoiceIn(text);
    if (!pattern_) return FinalNumberIn(text);
    const std::vector<std::string> numbers = NumbersIn(text);
    return numbers.empty() ? std::nullopt : std::optional(numbers.front());
  }

  [[nodiscard]] std::vector<std::string> AnswersOf(const TemplateBindings& bindings) const {
    std::vector<std::string> answers = answers_.Render({bindings.row, bindings.sample});
    if (answers.empty()) answers.emplace_back();
    for (std::string& answer : answers) {
      const std::optional<std::string> comparable = Comparable(answer);
      const bool is_ambiguous = kind_ == AnswerKind::kNumber && NumbersIn(answer).size() > 1;
      if (!comparable || comparable->empty() || is_ambiguous) throw BadAnswer(answer);
      answer = *comparable;
    }
    return answers;
  }

  [[nodiscard]] Error BadAnswer(std::string_view answer) const {
    if (Trim(answer).empty()) return {Code::kInvalid, where_ + ": the answer is empty"};
    const bool is_number = kind_ == AnswerKind::kNumber;
    return {Code::kInvalid,
            fmt::format("{}: '{:.80}' is not {}", where_, answer,
                        is_number ? "one number" : "a letter"),
            is_number ? "to take the end of a worked answer, use a filter such as |after:####"
                      : "to turn an index into a letter, use |replace:0:A|replace:1:B and so on"};
  }

  ListTemplate answers_;
  std::string where_;
  std::unique_ptr<const RE2> pattern_;
  AnswerKind kind_ = AnswerKind::kExact;
};

std::unique_ptr<Reward> ParseMatchReward(const Toml& verify) {
  const Toml table = verify.Require("match");
  table.Allow({"answer", "pattern", "compare"});
  return std::make_unique<MatchReward>(table);
}

}  // namespace

RewardKindDescriptor MatchRewardKind() { return {"match", {"match"}, ParseMatchReward}; }

}  // namespace dsec::runner
