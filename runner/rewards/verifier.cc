#include "runner/rewards/verifier.h"

#include <algorithm>
#include <limits>
#include <tuple>

#include <fmt/format.h>

#include "sdk/config/runtime_toml.h"
#include "sdk/config/secrets.h"

namespace dsec::runner {
namespace {

constexpr size_t kMostNamedRewards = 50;

const std::vector<RewardKindDescriptor>& AllRewardKinds() {
  static const std::vector<RewardKindDescriptor> kKinds = {
      ExitRewardKind(),  FileRewardKind(),  JunitRewardKind(), CasesRewardKind(),
      CallsRewardKind(), MatchRewardKind(), JudgeRewardKind(), SweBenchRewardKind()};
  return kKinds;
}

// Allows `keys`, the keys of ReadCommands, and those of `kind`. Keys of other kinds are ignored if
// they are left over from before `choice` was made.
void CheckRewardKeys(const Toml& table, const RewardKindDescriptor& kind,
                     std::vector<std::string_view> keys, const std::optional<Toml>& choice) {
  keys.insert(keys.begin(),
              {"files", "setup", "build", "build_timeout", "run", "timeout", "secrets"});
  keys.insert(keys.end(), kind.keys.begin(), kind.keys.end());
  const auto allow_if_left_over = [&](std::string_view key) {
    const std::optional<Toml> value = table.Find(key);
    if (choice && value && value->MayPrecede(*choice)) keys.push_back(key);
  };
  allow_if_left_over("reward");
  for (const RewardKindDescriptor& other : AllRewardKinds()) {
    std::ranges::for_each(other.keys, allow_if_left_over);
  }
  table.Allow(keys);
}

std::unique_ptr<Reward> ParseReward(const Toml& table, std::string_view default_kind,
                                    std::vector<std::string_view> other_keys) {
  std::vector<std::string_view> names;
  for (const RewardKindDescriptor& kind : AllRewardKinds()) names.push_back(kind.name);
  size_t chosen = std::ranges::find(names, default_kind) - names.begin();
  table.Read("reward", chosen, &Toml::Choice, names);
  const RewardKindDescriptor& kind = AllRewardKinds()[chosen];
  other_keys.emplace_back("reward");
  CheckRewardKeys(table, kind, std::move(other_keys), table.Find("reward"));
  return kind.parse(table);
}

std::vector<NamedReward> ParseNamedRewards(const Toml& rewards, std::string_view default_kind) {
  std::vector<NamedReward> all;
  for (const auto& [name, table] : rewards.Members()) {
    NamedReward& named =
        all.emplace_back(NamedReward{name, 1, ParseReward(table, default_kind, {"weight"}), table});
    table.Read("weight", named.weight, &Toml::Number, 0, 1'000'000);
  }
  if (std::ranges::none_of(all, [](const NamedReward& named) { return named.weight > 0; })) {
    throw rewards.ValueError("at least one reward needs a weight above 0");
  }
  if (all.size() <= kMostNamedRewards) return all;
  throw rewards.ValueError(fmt::format("there are more than {} rewards", kMostNamedRewards));
}

// Only the order of the results matters.
int SandboxesNeeded(const NamedReward& named) {
  const Reward& reward = *named.reward;
  if (dynamic_cast<const TextReward*>(&reward) != nullptr) return 0;
  if (reward.separates_solution()) return 3;
  return reward.uses_second_sandbox() ? 2 : 1;
}

// Reads the keys that a named reward may have for itself.
void ReadCommands(const Toml& table, Verifier& verifier) {
  table.Read("run", verifier.run, CommandTemplate::Of);
  table.Read("files", verifier.files, FilesTemplate::Of);
  table.Read("solution_files", verifier.solution_files, FilesTemplate::Of);
  table.Read("setup", verifier.setup, CommandTemplate::Of);
  table.Read("build", verifier.build, CommandTemplate::Of);
  table.Read("build_timeout", verifier.build_timeout, &Toml::Time);
  table.Read("expect", verifier.expect, Template::Of);
  table.Read("timeout", verifier.timeout, &Toml::Time);
  table.Read("secrets", verifier.secrets, ParseSecretNames);
}

}  // namespace

Verifier Verifier::For(const NamedReward& named) const {
  Verifier part = *this;
  part.named_rewards.clear();
  part.reward = named.reward;
  part.reward_name = named.name;
  part.pass_threshold = 1;
  ReadCommands(named.table, part);
  return part;
}

Verifier Verifier::ForMainReward() const {
  const auto main = std::ranges::find(named_rewards, reward, &NamedReward::reward);
  return main != named_rewards.end() ? For(*main) : *this;
}

TemplateBindings Verifier::BindingsForTests(TemplateBindings bindings) const {
  if (reward->separates_solution()) bindings.completion.reset();
  return bindings;
}

void Verifier::Bind(const TemplateBindings& bindings) {
  if (keep_template) keep = keep_template->Render(bindings);
  protect = protect_template.Render(bindings);
  reserved = reward->ReservedGlobs(bindings);
  for (const NamedReward& named : named_rewards) {
    std::ranges::move(named.reward->ReservedGlobs(bindings), std::back_inserter(reserved));
  }
}

void Verifier::Check(const TemplateBindings& bindings) const {
  if (!named_rewards.empty()) {
    for (const NamedReward& named : named_rewards) For(named).Check(bindings);
    return;
  }
  if (keep_template) std::ignore = keep_template->Render(bindings);
  std::ignore = protect_template.Render(bindings);
  std::ignore = reward->ReservedGlobs(bindings);
  if (tests) std::ignore = tests->Render(bindings, "/");
  std::ignore = solution_files.Render(bindings);
  if (build) std::ignore = build->Render(bindings);
  reward->Check(bindings);
  if (text_reward() != nullptr) return;
  if (expect) std::ignore = expect->Render(bindings);
  const auto render_tests = [&](const TemplateBindings& with) {
    std::ignore = files.Render(with);
    if (setup) std::ignore = setup->Render(with);
    std::ignore = run.Render(with);
  };
  render_tests(bindings);
  if (!reward->separates_solution()) return;
  try {
    render_tests(BindingsForTests(bindings));
  } catch (const Error& error) {
    throw Error(Code::kInvalid, error.message(),
                "the tests of the calls reward never get the completion; put it in "
                "verify.solution_files");
  }
}

void Verifier::CheckHost() const {
  for (const NamedReward& named : named_rewards) For(named).CheckHost();
  if (!named_rewards.empty()) return;
  std::ignore = ReadSecrets(secrets);
  reward->CheckHost();
}

Verifier ParseVerifier(const Toml& table, std::string_view reward) {
  std::vector<std::string_view> keys = {"pass_threshold", "isolation", "keep",          "protect",
                                        "network",        "user",      "env",           "copy",
                                        "dest",           "exclude",   "lowest_reward", "tripwire",
                                        "rewards",        "gpus",      "gpu_mode"};
  Verifier verifier;
  if (const std::optional<Toml> rewards = table.Find("rewards")) {
    CheckRewardKeys(table, {}, std::move(keys), rewards);
    verifier.named_rewards = ParseNamedRewards(*rewards, reward);
    verifier.reward = std::ranges::max(verifier.named_rewards, {}, SandboxesNeeded).reward;
  } else {
    verifier.reward = ParseReward(table, reward, std::move(keys));
  }

  constexpr double kAny = std::numeric_limits<double>::max();
  verifier.tests = FolderTemplate::Of(table);
  ReadCommands(table, verifier);
  table.Read("pass_threshold", verifier.pass_threshold, &Toml::Number, -kAny, kAny);
  table.Read("lowest_reward", verifier.lowest_reward, &Toml::Number, -kAny, kAny);
  table.Read("tripwire", verifier.has_tripwire, &Toml::Bool);
  table.Read("isolation", verifier.isolation, &Toml::Enum<Isolation>);
  table.Read("keep", verifier.keep_template, ListTemplate::Of);
  table.Read("protect", verifier.protect_template, ListTemplate::Of);
  table.Read("network", verifier.runtime.network, ParseNetwork);
  table.Read("gpus", verifier.runtime.gpus, &Toml::Integer, 0, ResourceLimits::kMostGpus);
  table.Read("gpu_mode", verifier.runtime.gpu_mode, &Toml::Enum<GpuMode>);
  verifier.holds_gpus_only_to_run = verifier.runtime.gpus.value_or(0) > 0;
  table.Read("user", verifier.runtime.user, &Toml::Scalar);
  table.Read("env", verifier.runtime.env, ParseVariables);

  if (verifier.isolation == Isolation::kShared && verifier.reward->separates_solution()) {
    throw table.Require("isolation").ValueError("the calls reward needs clean isolation");
  }
  // Assume a test tool unless the verifier's files are inline and the table mentions no such tool.
  verifier.uses_test_tool =
      verifier.text_reward() == nullptr &&
      (verifier.files.empty() ||
       MentionsAny(table.AsJson(), {"pytest", "unittest", "junit", ".sh", "copy"}));
  verifier.names_reward_folder = Contains(table.AsJson(), kRewardFolder);
  for (const NamedReward& named : verifier.named_rewards) std::ignore = verifier.For(named);
  return verifier;
}

void RequireCommands(const Toml& table, const Verifier& verifier) {
  if (table.Find("run")) return;
  if (verifier.named_rewards.empty() && verifier.text_reward() == nullptr) {
    std::ignore = table.Require("run");
  }
  for (const NamedReward& named : verifier.named_rewards) {
    if (SandboxesNeeded(named) > 0) std::ignore = named.table.Require("run");
  }
}

bool GradesText(const Toml& manifest) {
  const std::optional<Toml> table = manifest.Find("verify");
  return table &&
         ParseVerifier(*table, manifest.FindPath("tasks.harbor") ? "file" : "exit").text_reward() !=
             nullptr;
}

}  // namespace dsec::runner
