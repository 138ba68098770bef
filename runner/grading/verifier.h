#pragma once

#include <memory>
#include <optional>

#include "runner/grading/reward.h"
#include "runner/manifest/folder_template.h"

namespace dsec {

enum class Isolation : uint8_t { kClean, kShared };
constexpr auto Names(Isolation /*unused*/) { return std::array{"clean", "shared"}; }

// The [verify] table.
struct Verifier {
  Isolation isolation = Isolation::kClean;
  std::vector<std::string> keep = {"."};
  std::vector<std::string> protect;
  std::optional<Network> network;
  std::optional<FolderTemplate> tests;
  FilesTemplate files;
  std::optional<CommandTemplate> setup;
  std::optional<CommandTemplate> build;
  CommandTemplate run;
  std::optional<Template> expect;
  Duration timeout = 1min;
  Duration build_timeout = 5min;  // For `setup` and for `build`.
  double pass_threshold = 1;
  std::unique_ptr<Reward> reward;

  // Globs of the agent's changes that the verifier sees, protection aside.
  [[nodiscard]] std::vector<std::string> kept() const {
    return isolation == Isolation::kShared ? std::vector<std::string>{"/"} : keep;
  }
  // Throws if a template does not fit the task.
  void Check(const Bindings& bindings) const;
};

Verifier ParseVerifier(const Toml& table);

}  // namespace dsec
