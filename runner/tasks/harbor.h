// Harbor's tasks, as in Terminal-Bench: a folder each, with task.toml, instruction.md,
// environment/, tests/ and perhaps solution/.

#pragma once

#include <string>
#include <vector>

#include "envspec/spec.h"
#include "runner/tasks/rows.h"

namespace dsec {

struct Manifest;

struct HarborSet {
  Path folder;                        // Of tasks, or of one task.
  std::string name;                   // As the user wrote it,
  std::string where;                  // and where.
  std::vector<std::string> pass_env;  // The host's variables that a task may ask for.

  // From the [tasks] table.
  static HarborSet Of(const Toml& table);
};

// In order of name. A row has `id`, `dir`, `instruction`, `metadata`, and the text of the task's
// settings and scripts. A task that cannot be read has a `problem`, which the functions below
// throw.
void ForEachRow(const HarborSet& set, const std::function<void(const Row&)>& visit);

// The ways to the task's image, best first.
std::vector<Spec> HarborSpecs(const Json& row);

// Gives `manifest` the task's settings, wherever it does not have its own. Throws kInvalid, naming
// it, for what dsec lacks.
void ApplyHarborTask(const HarborSet& set, const Json& row, Manifest& manifest);

}  // namespace dsec
