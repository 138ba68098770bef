// 1 if the verifier exits with 0.

#include <algorithm>

#include "base/glob.h"
#include "runner/grading/reward.h"

namespace dsec {
namespace {

// The program that the command, or its shell, did not find.
std::optional<std::string> MissingProgram(const Command& command, const ExecResult& result) {
  if (result.code != ExecResult::kNoSuchProgram) return std::nullopt;
  if (result.exit == Exit::kNotStarted) return command.argv.empty() ? "/bin/sh" : command.argv[0];
  // "sh: 1: pytest: not found", "bash: line 1: pytest: command not found"
  const std::string said = result.err.Text();
  const std::vector<std::string_view> parts = Split(Trim(said), ':');
  if (parts.size() < 3 ||
      !(parts.back().ends_with("not found") || parts.back().ends_with("or directory"))) {
    return std::nullopt;
  }
  return std::string(Trim(parts[parts.size() - 2]));
}

// Whether the agent could have put `program` where the verifier looks for it.
bool IsTheAgentsToProvide(const Trial& trial, const std::string& program) {
  const std::string places =
      trial.sandbox.Exec({.script = R"(printf '%s\n%s' "$PWD" "$PATH")", .timeout = 1min})
          .out.Text();
  const std::string workdir = places.substr(0, places.find('\n'));
  const Globs kept(trial.carried.keep, workdir);
  if (program.find('/') != std::string::npos) return kept.Match(NormalPath(workdir, program));
  return std::ranges::any_of(Words(std::string_view(places).substr(workdir.size()), "\n:"),
                             [&](std::string_view folder) {
                               return kept.Match(NormalPath(NormalPath(workdir, folder), program));
                             });
}

class ExitReward final : public Reward {
 public:
  [[nodiscard]] double Score(const Trial& trial) const override {
    const ExecResult result = trial.run(trial.command);
    // A missing tool is no verdict on the agent. A missing `./solution` is one.
    const std::optional<std::string> missing = MissingProgram(trial.command, result);
    if (missing && !IsTheAgentsToProvide(trial, *missing)) {
      throw NoReward{"there is no program '" + *missing + "'"};
    }
    return result.ok() ? 1 : 0;
  }
};

std::unique_ptr<Reward> ParseExitReward(const Toml& /*verify*/) {
  return std::make_unique<ExitReward>();
}

}  // namespace

RewardKind ExitRewardKind() { return {"exit", {}, ParseExitReward}; }

}  // namespace dsec
