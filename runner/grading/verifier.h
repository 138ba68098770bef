#pragma once

#include <memory>
#include <optional>

#include "runner/grading/reward.h"

namespace dsec {

// The [verify] table.
struct Verifier {
  FilesTemplate files;
  std::optional<CommandTemplate> setup;
  std::optional<CommandTemplate> build;
  CommandTemplate run;
  std::optional<Template> expect;
  Duration timeout = 1min;
  Duration build_timeout = 5min;  // For `setup` and for `build`.
  double pass_threshold = 1;
  PathFilter carried;  // Which of the agent's changes the verifier sees.
  std::unique_ptr<Reward> reward;

  // Throws if a template does not fit the task.
  void Check(const Bindings& bindings) const;
};

Verifier ParseVerifier(const Toml& table);

}  // namespace dsec
