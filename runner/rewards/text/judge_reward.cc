// The `judge` reward: a model grades the work against a rubric. The runner makes the request, so
// the key enters no sandbox.

#include <algorithm>
#include <tuple>

#include <fmt/format.h>

#include "base/log.h"
#include "runner/model/code_extraction.h"
#include "runner/model/model_server.h"
#include "runner/model/protocols/protocols.h"
#include "runner/rewards/reward.h"
#include "runner/rewards/text/judge_prompt.h"
#include "sdk/api/output_buffer.h"

namespace dsec::runner {
namespace {

constexpr int kMostJudgeReplies = 4;
constexpr size_t kLongestJudgedText = MiB(1).count;
constexpr size_t kShortestJudgedText = 256;

// Keeps the start and the end, with a line between them that says how much is missing.
std::string Shortened(std::string_view text, size_t limit) {
  OutputBuffer buffer(Bytes{limit});
  buffer.Append(text);
  return buffer.Take().Text();
}

class JudgeReward final : public TextReward {
 public:
  explicit JudgeReward(const Toml& table)
      : rubric_(Template::Of(table.Require("rubric"))), connection_(ModelHttpOptions::Of(table)) {
    connection_.table = "judge";
    table.Read("max_score", max_score_, &Toml::Number, 1, 1'000'000);
    table.Read("api", protocol_, [](const Toml& value) {
      return std::array{&ChatCompletionsProtocol(), &ResponsesProtocol(), &MessagesProtocol()}.at(
          value.Choice({"chat", "responses", "messages"}));
    });
    const ModelRequestSettings settings = ModelRequestSettings::Of(table);
    settings_ = Within(table.Where(), [&] { return protocol_->EncodeSettings(settings); });
  }

  void Check(const TemplateBindings& bindings) const override { std::ignore = RubricOf(bindings); }
  void CheckHost() const override { std::ignore = connection_.ReadKey(); }

  // Work that is too long for the judge is shortened, so that an agent cannot avoid its score by
  // writing a lot.
  [[nodiscard]] Score MeasureText(const TextRewardContext& context) const override {
    const std::string rubric = RubricOf(context.bindings);
    const size_t longest = std::max(context.completion.size(), context.patch.size());
    for (size_t limit = std::min(longest, kLongestJudgedText);; limit /= 2) {
      const std::string completion = Shortened(context.completion, limit);
      const std::string patch = Shortened(context.patch, limit);
      std::optional<Score> score =
          Ask({rubric, {context.prompt, completion, patch}, max_score_}, context);
      if (score && limit < longest) {
        score->detail += fmt::format(", and saw only {} of {} bytes", limit, longest);
      }
      if (score) return std::move(*score);
      if (limit <= kShortestJudgedText) {
        throw UnscorableError("the rubric and the task's prompt are too long for the judge");
      }
    }
  }

 private:
  // The rubric is an instruction, so it must not have the agent's text.
  [[nodiscard]] std::string RubricOf(const TemplateBindings& bindings) const {
    return rubric_.Render({bindings.row, bindings.sample});
  }

  // Returns nothing if the prompt is too long for the judge.
  [[nodiscard]] std::optional<Score> Ask(const JudgePrompt& prompt,
                                         const TextRewardContext& context) const {
    Conversation first(*protocol_);
    first.AddMessage("system", prompt.system_message());
    first.AddMessage("user", prompt.user_message());
    std::string problem;
    std::optional<Conversation> reminded;
    for (int tries = 0; tries < kMostJudgeReplies; ++tries) {
      const ClassifiedModelResponse response = Send(reminded ? *reminded : first, context);
      if (response.kind == ModelResponseKind::kContextOverflow && !reminded) return std::nullopt;
      const ModelReply& reply = response.reply;
      const std::string text = reply.content.value_or("");
      // A reply that was cut off may have only a score that the judge went on to correct.
      const std::optional<double> score =
          IsTruncated(reply) ? std::nullopt : prompt.ScoreIn(WithoutReasoning(text));
      if (score) return ScoreOf(*score, reminded ? problem + "\n\n" : "", reply);
      const bool can_remind = !reminded && !Trim(text).empty();
      reminded.reset();
      problem = response.kind == ModelResponseKind::kReply ? text : response.cause;
      LogInfo(fmt::format("asking the judge again, since it gave no score: {:.200}", problem));
      if (!can_remind) continue;
      reminded.emplace(first);
      reminded->AddAssistantReply(reply);
      reminded->AddMessage("user", prompt.Reminder());
    }
    throw UnscorableError(fmt::format("the judge gave no score in {} tries; the last gave: {:.300}",
                                      kMostJudgeReplies, LastLine(problem)));
  }

  [[nodiscard]] ClassifiedModelResponse Send(const Conversation& conversation,
                                             const TextRewardContext& context) const {
    if (!server_) {
      server_.emplace(connection_, CostSettings(), settings_,
                      ModelServerStartState{.notify = context.notify});
    }
    const OutgoingModelRequest call{.post = {*protocol_, conversation.Request(settings_)},
                                    .prompt_length = conversation.length(),
                                    .is_first = true};
    const ModelRequestContext request{.step = 1,
                                      .time_left = connection_.request_timeout,
                                      .on_long_wait = [] {},
                                      .on_wait = context.on_wait};
    return server_->SendUntilResolved(call, request).response;
  }

  [[nodiscard]] Score ScoreOf(double score, const std::string& earlier_text,
                              const ModelReply& reply) const {
    const std::string reasoning = reply.reasoning ? *reply.reasoning + "\n\n" : "";
    return {.reward = score / max_score_,
            .detail = fmt::format("the judge gave {} of {}", score, max_score_),
            .explanation = earlier_text + reasoning + reply.content.value_or("")};
  }

  Template rubric_;
  ModelHttpOptions connection_;
  const ModelProtocol* protocol_ = &ChatCompletionsProtocol();
  std::string settings_;
  double max_score_ = 1;
  mutable std::optional<ModelServer> server_;  // All rollouts of the job share it.
};

std::unique_ptr<Reward> ParseJudgeReward(const Toml& verify) {
  const Toml table = verify.Require("judge");
  table.Allow({"rubric", "max_score", "url", "model", "api", "api_key_env", "api_key_header",
               "headers", "params", "request_timeout", "startup_timeout", "give_up_after"});
  return std::make_unique<JudgeReward>(table);
}

}  // namespace

RewardKindDescriptor JudgeRewardKind() { return {"judge", {"judge"}, ParseJudgeReward}; }

}  // namespace dsec::runner
