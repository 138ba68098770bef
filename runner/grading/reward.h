// How a verifier's run becomes a number. To add a kind, write one file and list it in verifier.cc.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runner/manifest/template.h"
#include "sdk/client.h"

namespace dsec {

// The verifier ran, or tried to, and gave nothing to score. Whose fault that is, the grader finds
// out by trying it on the untouched task.
struct NoReward {
  std::string cause;
};

// The verifier's sandbox, with its files in place.
struct Trial {
  const Sandbox& sandbox;
  const Bindings& bindings;
  const Command& command;  // The manifest's `run`.
  const PathFilter& carried;
  // Runs a command in its turn for a core, and afterwards kills what that left behind.
  std::function<ExecResult(const Command&)> run;
};

class Reward {
 public:
  virtual ~Reward() = default;

  // Paths where no change of the agent's may be carried into the verifier's sandbox.
  [[nodiscard]] virtual std::vector<std::string> reserved() const { return {}; }
  // Throws NoReward.
  [[nodiscard]] virtual double Score(const Trial& trial) const = 0;
};

struct RewardKind {
  std::string_view name;
  std::vector<std::string_view> keys;
  std::unique_ptr<Reward> (*parse)(const Toml& verify);
};

RewardKind ExitRewardKind();
RewardKind FileRewardKind();

}  // namespace dsec
