// A task as a plain value: where it runs, how it is set up, what is asked and how that is graded.
// TaskSource makes one from each row, and no later code knows which kind of source that was. The
// templates are rendered with the task's row and the rollout's sample number.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runner/rewards/test_hooks.h"
#include "runner/rewards/verifier.h"
#include "runner/tasks/services.h"
#include "runner/tasks/solution.h"

namespace dsec::runner {

// What is added to the environment's image before the agent starts.
struct TaskSetup {
  std::optional<FolderTemplate> copy;
  FilesTemplate files;
  std::optional<CommandTemplate> command;
  bool command_runs_as_root = false;
  // They come last. In a later phase they are all of the setup, and are recorded as a step.
  std::vector<Command> commands;
  Duration timeout = 10min;
};

struct AgentLimits {
  Duration timeout = 1h;
  Duration step_timeout = 10min;
  Bytes max_output = KiB(16);  // The limit for each command's stdout, and for its stderr.
};

// A file or folder that is copied to a separate verifier, to the same absolute path.
struct TaskArtifact {
  std::string path;
  std::vector<std::string> exclude;  // Absolute globs.
  std::string service = kMainService;
  // It has files of a volume, which may be kept in another sandbox than that of `service`.
  bool overlaps_volume = false;
};

// A verifier with an image of its own, which gets nothing of the agent's but the artifacts.
struct SeparateVerifier {
  TaskEnvironment environment;
  std::optional<ServiceDefinitions> services;
  std::vector<TaskArtifact> artifacts;
};

// Runs when the agent has ended, to save the state of a running program into a file.
struct CollectCommand {
  std::string service = kMainService;
  Command command;
};

// One piece of work that the agent is asked to do, and its grading.
struct TaskPhase {
  std::string name;  // Empty unless the task has named phases.
  Template prompt;
  std::string row_overrides;  // A JSON object of fields that the prompt gets in place of the row's.
  AgentLimits limits;
  std::vector<CollectCommand> collect;
  Verifier verifier;
  ShadowingModulePolicy standard_module_names = ShadowingModulePolicy::kLeftOut;
  std::optional<SeparateVerifier> separate;
  // The later phases are skipped unless each of these named rewards is at least as large.
  std::map<std::string, double> min_rewards;

  [[nodiscard]] std::string RenderPrompt(const TemplateBindings& bindings) const;
};

// An MCP server that comes with a task. It is either a program or a URL.
struct TaskMcpServer {
  std::string name;
  std::vector<std::string> argv;
  std::string url;
  bool uses_sse = false;         // Otherwise the transport is Streamable HTTP.
  std::string headers_variable;  // The sandbox's variable that has any more HTTP headers.
};

struct Task {
  TaskEnvironment environment;
  Runtime runtime;  // For the agent's sandbox.
  std::optional<ServiceDefinitions> services;
  std::vector<TaskMcpServer> mcp_servers;
  TaskSetup setup;
  TaskPhase phase;
  Solution solution;

  // The task as it is in each phase after the first. All phases use the same sandbox and services.
  std::vector<Task> later_phases;
  bool counts_only_last_phase = false;  // Otherwise the reward is the mean of the phases that ran.
};

}  // namespace dsec::runner
