// The `file` reward: the number that the verifier writes to a file, as in Harbor. The verifier's
// exit status is ignored.

#include <cmath>
#include <limits>

#include <fmt/format.h>

#include "runner/rewards/reward_file.h"

namespace dsec::runner {
namespace {

constexpr const char* kJsonReward = "/logs/verifier/reward.json";
constexpr const char* kTextReward = "/logs/verifier/reward.txt";

std::optional<std::string> ReadRewardFile(const Sandbox& sandbox, const char* path) {
  try {
    return std::string(WithoutByteOrderMark(sandbox.ReadFile(path, KiB(64))));
  } catch (const Error& error) {
    if (error.code() == Code::kNotFound) return std::nullopt;
    throw;
  }
}

class FileReward final : public Reward {
 public:
  explicit FileReward(const Toml& verify) {
    constexpr double kAny = std::numeric_limits<double>::max();
    verify.Read("reward_key", json_settings_.key, &Toml::String);
    for (const char* key : {"pass_threshold", "lowest_reward"}) {
      const std::optional<Toml> value = verify.Find(key);
      if (value && std::abs(value->Number(-kAny, kAny)) > 1) json_settings_.largest_member.reset();
    }
  }

  [[nodiscard]] std::vector<std::string> ReservedGlobs(
      const TemplateBindings& /*bindings*/) const override {
    return {kRewardFolder};
  }

  [[nodiscard]] std::map<std::string, std::string> ForgedRewardFiles(
      const TemplateBindings& /*bindings*/) const override {
    return {{kTextReward, "1"}};
  }

  [[nodiscard]] Score Measure(const RewardContext& context) const override {
    context.sandbox.Put(
        {.path = kRewardFolder, .kind = FileKind::kFolder, .mode = 0777, .user = "root"});
    for (const char* path : {kJsonReward, kTextReward}) RequireAbsent(context.sandbox, path);
    const ExecResult result = context.run(context.command);
    if (HitTimeOrMemoryLimit(result)) return Score::Failure(result);
    if (const auto json = ReadRewardFile(context.sandbox, kJsonReward)) {
      return ScoreOfRewardJson(*json, json_settings_);
    }
    const std::optional<std::string> text = ReadRewardFile(context.sandbox, kTextReward);
    if (!text) {
      throw MissingRewardError{fmt::format("it wrote neither reward.txt nor reward.json in {} ({})",
                                           kRewardFolder, result.Describe())};
    }
    const std::optional<double> reward = ParseNumber<double>(*text);
    if (reward && std::isfinite(*reward)) return {.reward = *reward};
    throw MissingRewardError{
        fmt::format("its reward file holds no finite number: '{:.80}'", Trim(*text))};
  }

 private:
  RewardJsonSettings json_settings_;
};

std::unique_ptr<Reward> ParseFileReward(const Toml& verify) {
  return std::make_unique<FileReward>(verify);
}

}  // namespace

RewardKindDescriptor FileRewardKind() {
  return {"file", {"expect", "reward_key"}, ParseFileReward};
}

}  // namespace dsec::runner
