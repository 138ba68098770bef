// 1 if the verifier exits with 0.

#include "runner/grading/reward.h"

namespace dsec {
namespace {

class ExitReward final : public Reward {
 public:
  [[nodiscard]] double Score(const Trial& trial) const override {
    const ExecResult result = trial.run(trial.command);
    // A missing tool is no verdict on the agent. A missing `./solution` is one.
    const std::vector<std::string>& argv = trial.command.argv;
    if (result.exit == Exit::kNotStarted &&
        (argv.empty() || argv[0].find('/') == std::string::npos)) {
      throw NoReward{std::string(Trim(result.err.Text()))};
    }
    return result.ok() ? 1 : 0;
  }
};

}  // namespace

RewardKind ExitRewardKind() {
  return {"exit", {}, [](const Toml&) -> std::unique_ptr<Reward> {
            return std::make_unique<ExitReward>();
          }};
}

}  // namespace dsec
