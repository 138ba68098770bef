#include "runner/manifest/manifest.h"

#include <limits>
#include <tuple>

#include "sdk/runtime_table.h"

namespace dsec {
namespace {

TaskSource ParseTasks(const Toml& table) {
  table.Allow({"file", "id", "prompt", "files"});
  TaskSource tasks{.file = RowFile::Of(table.Require("file"))};
  table.Read("id", tasks.id, &Toml::String);
  table.Read("prompt", tasks.prompt, Template::Of);
  table.Read("files", tasks.files, FilesTemplate::Of);
  return tasks;
}

Solution ParseSolution(const Toml& table) {
  table.Allow({"completion", "run"});
  Solution solution;
  table.Read("completion", solution.completion, Template::Of);
  table.Read("run", solution.run, CommandTemplate::Of);
  return solution;
}

AgentLimits ParseAgentLimits(const Toml& table) {
  AgentLimits limits;
  table.Read("timeout", limits.timeout, &Toml::Time);
  table.Read("step_timeout", limits.step_timeout, &Toml::Time);
  table.Read("max_output", limits.max_output, &Toml::Size);
  if (limits.max_output <= kLargestOutputLimit) return limits;
  throw table.Require("max_output").Complaint("must be at most " + Format(kLargestOutputLimit));
}

CheckpointPolicy ParseCheckpoints(const Toml& table) {
  table.Allow({"every_steps", "every"});
  CheckpointPolicy policy;
  table.Read("every_steps", policy.every_steps, &Toml::Integer, 1, 1'000'000);
  if (policy.every_steps) policy.every.reset();
  table.Read("every", policy.every, &Toml::Time);
  return policy;
}

Gate ParseGate(const Toml& table) {
  constexpr double kAny = std::numeric_limits<double>::max();
  table.Allow({"min_reward", "max_errors", "max_flagged"});
  Gate gate;
  table.Read("min_reward", gate.min_reward, &Toml::Number, -kAny, kAny);
  table.Read("max_errors", gate.max_errors, &Toml::Integer, 0, INT64_MAX);
  table.Read("max_flagged", gate.max_flagged, &Toml::Integer, 0, INT64_MAX);
  return gate;
}

}  // namespace

void Manifest::Check(const Json& row) const {
  const Bindings bindings{.row = row, .sample = 0};
  std::ignore = tasks.prompt.Render(bindings);
  std::ignore = tasks.files.Render(bindings);
  agent->Check(bindings);
  verifier.Check({.row = row, .sample = 0, .completion = "", .nonce = ""});
}

Manifest ParseManifest(TomlSource source) {
  const Toml document = Toml::Parse(source);
  document.Allow({"name", "env", "samples", "concurrency", "runtime", "tasks", "solution", "agent",
                  "verify", "audit", "checkpoint", "gate"});
  const Toml env = document.Require("env");
  Manifest manifest{.name = Path(source.file).stem(),
                    .env = Template::Of(env),
                    .env_folder = env.IsOverride() ? Path(".") : Path(source.file).parent_path(),
                    .env_where = env.Where(),
                    .runtime = ParseRuntime(document),
                    .tasks = ParseTasks(document.Require("tasks")),
                    .verifier = ParseVerifier(document.Require("verify"))};
  document.Read("name", manifest.name, &Toml::String);
  document.Read("samples", manifest.samples, &Toml::Integer, 1, 1'000'000);
  document.Read("concurrency", manifest.concurrency, &Toml::Integer, 1, 10'000);
  document.Read("solution", manifest.solution, ParseSolution);
  document.Read("audit", manifest.audit, AuditPolicy::Of);
  document.Read("checkpoint", manifest.checkpoints, ParseCheckpoints);
  document.Read("gate", manifest.gate, ParseGate);

  manifest.agent = ParseAgent(document, manifest.solution);
  manifest.limits = ParseAgentLimits(document.Require("agent"));
  manifest.source = std::move(source);
  return manifest;
}

}  // namespace dsec
