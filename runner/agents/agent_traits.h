// A plain description of how an agent works and what it needs. Each agent fills one in, and the job
// loader, the rollout code and the reports read it.

#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "runner/agents/agent_model_config.h"
#include "runner/agents/agent_program.h"
#include "runner/agents/external_agent.h"
#include "runner/agents/samples_agent.h"
#include "runner/agents/script_agent.h"
#include "runner/tools/tool_set.h"

namespace dsec::runner {

// How many rollouts run at once if the manifest does not say.
struct DefaultConcurrencyFormula {
  int per_core = 2;
  int extra = 2;
  int at_least = 0;

  [[nodiscard]] int For(int cores) const { return std::max(at_least, (per_core * cores) + extra); }
};

struct AgentTraits {
  bool runs_commands = false;
  bool needs_prompt = false;
  // Whether the agent applies the task's reference solution, and so needs the solution's files.
  bool applies_solution = false;
  // Whether the completion depends only on the job's stored rows, so that it is free to compute
  // again.
  bool has_fixed_completion = false;
  // Whether the completion is only the agent's closing message after it did the work with commands.
  // Such a completion is not passed to [submit].
  bool completion_is_commentary = false;
  DefaultConcurrencyFormula concurrency;

  // The commands that the agent runs, if they are known beforehand.
  ScriptSteps script;
  // The user's program, which the agent passes to RolloutContext::RunProgram(). It cannot be
  // replayed command by command, so after a lost sandbox it starts again.
  std::optional<CommandTemplate> program;
  // If set, the job adds this program to each task's image.
  std::optional<AgentProgram> installed_program;
  // If set, this file decides which rollouts there are.
  std::optional<SampleFile> samples;
  // If set, a trainer decides which rollouts there are, and drives them.
  std::optional<TrainerTimeouts> trainer;
  // Whether a task that the trainer adds may name a new environment, or files anywhere on the host.
  bool trusts_added_tasks = false;

  // If set, the job connects to this model, and offers it as RolloutContext::model_server().
  std::optional<AgentModelConfig> model;
  // What the agent gives its model besides the prompt.
  std::string system_message;
  // Set if dsec carries out the tool calls in the agent's replies.
  std::optional<ToolSettings> tools;
};

}  // namespace dsec::runner
