// The agent that applies [solution]. A task that it fails is broken.

#include <tuple>

#include "runner/agents/agent.h"

namespace dsec {
namespace {

class OracleAgent final : public Agent {
 public:
  explicit OracleAgent(Solution solution) : solution_(std::move(solution)) {}

  void Check(const Bindings& bindings) const override {
    if (solution_.completion) std::ignore = solution_.completion->Render(bindings);
    if (solution_.run) std::ignore = solution_.run->Render(bindings);
  }

  [[nodiscard]] bool runs_commands() const override { return solution_.run.has_value(); }

  std::string Act(Stage& stage) override {
    if (solution_.run && stage.BeginStep()) stage.Run(solution_.run->Render(stage.bindings()));
    return solution_.completion ? solution_.completion->Render(stage.bindings()) : "";
  }

 private:
  Solution solution_;
};

std::unique_ptr<Agent> ParseOracle(const Toml& manifest, const Solution& solution) {
  if (solution.completion || solution.run) return MakeOracle(solution);
  throw manifest.Require("agent").Require("kind").Complaint(
      "the oracle needs a [solution] with 'completion' or 'run'");
}

}  // namespace

std::unique_ptr<Agent> MakeOracle(const Solution& solution) {
  return std::make_unique<OracleAgent>(solution);
}

AgentKind OracleAgentKind() { return {"oracle", {}, ParseOracle}; }

}  // namespace dsec
