#include "runner/grading/verifier.h"

#include <limits>
#include <tuple>

#include "sdk/runtime_table.h"

namespace dsec {

void Verifier::Check(const Bindings& bindings) const {
  if (tests) std::ignore = tests->Render(bindings, "/");
  std::ignore = files.Render(bindings);
  if (setup) std::ignore = setup->Render(bindings);
  if (build) std::ignore = build->Render(bindings);
  std::ignore = run.Render(bindings);
  reward->Check(bindings);
  if (expect) std::ignore = expect->Render(bindings);
}

Verifier ParseVerifier(const Toml& table) {
  const std::vector<RewardKind> kinds = {ExitRewardKind(), FileRewardKind(), JunitRewardKind(),
                                         CasesRewardKind()};
  std::vector<std::string_view> names;
  names.reserve(kinds.size());
  for (const RewardKind& kind : kinds) names.push_back(kind.name);
  size_t chosen = 0;
  table.Read("reward", chosen, &Toml::Choice, names);

  std::vector<std::string_view> keys = {"files",     "setup",   "build",   "build_timeout",
                                        "run",       "timeout", "reward",  "pass_threshold",
                                        "isolation", "keep",    "protect", "network",
                                        "copy",      "dest",    "exclude"};
  keys.insert(keys.end(), kinds[chosen].keys.begin(), kinds[chosen].keys.end());
  table.Allow(keys);

  constexpr double kAny = std::numeric_limits<double>::max();
  Verifier verifier{.tests = FolderTemplate::Of(table),
                    .run = CommandTemplate::Of(table.Require("run")),
                    .reward = kinds[chosen].parse(table)};
  table.Read("files", verifier.files, FilesTemplate::Of);
  table.Read("setup", verifier.setup, CommandTemplate::Of);
  table.Read("build", verifier.build, CommandTemplate::Of);
  table.Read("build_timeout", verifier.build_timeout, &Toml::Time);
  table.Read("expect", verifier.expect, Template::Of);
  table.Read("timeout", verifier.timeout, &Toml::Time);
  table.Read("pass_threshold", verifier.pass_threshold, &Toml::Number, -kAny, kAny);
  table.Read("isolation", verifier.isolation, &Toml::Enum<Isolation>);
  table.Read("keep", verifier.keep, &Toml::Strings);
  table.Read("protect", verifier.protect, &Toml::Strings);
  table.Read("network", verifier.network, ParseNetwork);
  return verifier;
}

}  // namespace dsec
