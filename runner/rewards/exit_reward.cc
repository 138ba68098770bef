// The `exit` reward: 1 if the verifier exits with status 0, and otherwise 0.

#include "runner/rewards/reward.h"

namespace dsec::runner {
namespace {

class ExitReward final : public Reward {
 public:
  [[nodiscard]] bool is_exit_status() const override { return true; }

  [[nodiscard]] Score Measure(const RewardContext& context) const override {
    const ExecResult result = context.run(context.command);
    return result.ok() ? Score{.reward = 1, .detail = result.Describe()} : Score::Failure(result);
  }
};

std::unique_ptr<Reward> ParseExitReward(const Toml& /*verify*/) {
  return std::make_unique<ExitReward>();
}

}  // namespace

RewardKindDescriptor ExitRewardKind() { return {"exit", {"expect"}, ParseExitReward}; }

}  // namespace dsec::runner
