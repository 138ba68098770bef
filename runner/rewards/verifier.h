// Parses the manifest's [verify] table, which says how a task is graded. The manifest holds the
// result, and the grader and the audit read it.

#pragma once

#include <memory>
#include <optional>

#include "runner/rewards/reward.h"
#include "runner/templates/folder_template.h"

namespace dsec::runner {

enum class Isolation : uint8_t { kClean, kShared };
constexpr auto Names(Isolation /*unused*/) { return std::array{"clean", "shared"}; }

// One table of `verify.rewards`.
struct NamedReward {
  std::string name;
  double weight = 1;
  std::shared_ptr<const Reward> reward;
  Toml table;  // Its commands, files, timeouts and secrets replace those of [verify].
};

struct Verifier {
  Isolation isolation = Isolation::kClean;
  std::optional<ListTemplate> keep_template;
  ListTemplate protect_template;
  // Bind() fills these three for one task, from the two templates above and from the reward.
  std::vector<std::string> keep = {"."};
  std::vector<std::string> protect;
  std::vector<std::string> reserved;
  bool uses_test_tool = true;        // A guess, made from the [verify] table.
  bool names_reward_folder = false;  // In [verify] itself, not only in a task's script.
  // For tasks that were written for a harness that leaves no test hook out, and so cannot list
  // the hooks that their solution needs in `keep`.
  bool keeps_ordinary_hooks = false;
  Runtime runtime;  // The verifier's user, env, network and GPUs.
  bool holds_gpus_only_to_run = false;
  bool inherits_runtime = true;  // Whether `runtime` is applied on top of the agent's.
  std::optional<FolderTemplate> tests;
  FilesTemplate files;
  FilesTemplate solution_files;  // For the solution's sandbox, if the reward separates it.
  std::optional<CommandTemplate> setup;
  std::optional<CommandTemplate> build;
  CommandTemplate run;
  std::optional<Template> expect;
  Duration timeout = 1min;
  Duration build_timeout = 5min;  // For `setup` and for `build`.
  double pass_threshold = 1;
  double lowest_reward = 0;          // The score of a crash, a hack or a timeout.
  bool has_tripwire = true;          // See runner/tripwire/tripwire.h.
  std::vector<std::string> secrets;  // The host's variables that the tests get.
  // With `named_rewards`, the one among them that needs the most sandboxes.
  std::shared_ptr<const Reward> reward;
  std::vector<NamedReward> named_rewards;
  std::string reward_name;  // Set in a result of For().

  // The verifier that computes only that one of `named_rewards`.
  [[nodiscard]] Verifier For(const NamedReward& named) const;
  // The verifier that computes only `reward`.
  [[nodiscard]] Verifier ForMainReward() const;
  // Null if the reward needs a sandbox.
  [[nodiscard]] const TextReward* text_reward() const {
    return dynamic_cast<const TextReward*>(reward.get());
  }
  // Returns globs of the agent's changes that the verifier sees, before `protect` is applied.
  [[nodiscard]] std::vector<std::string> kept() const {
    return isolation == Isolation::kShared ? std::vector<std::string>{"/"} : keep;
  }
  // What `files`, `setup` and `run` are rendered with. Tests that are separated from the solution
  // do not get the completion.
  [[nodiscard]] TemplateBindings BindingsForTests(TemplateBindings bindings) const;
  void Bind(const TemplateBindings& bindings);
  // Throws if a template does not fit the task.
  void Check(const TemplateBindings& bindings) const;
  // Throws if this machine lacks a secret, or something that a reward needs.
  void CheckHost() const;
};

// `reward` is the default kind of reward, used if the table names none.
Verifier ParseVerifier(const Toml& table, std::string_view reward);

// Throws if a reward of `verifier`, which was parsed from `table`, needs the key `run` and lacks
// it.
void RequireCommands(const Toml& table, const Verifier& verifier);

// Whether the manifest grades the completion as text, so that no code is to be extracted from it.
bool GradesText(const Toml& manifest);

}  // namespace dsec::runner
