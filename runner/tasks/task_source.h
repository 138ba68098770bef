// The [tasks] table: where the tasks come from, which are chosen, and what each starts with.

#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runner/manifest/folder_template.h"
#include "runner/tasks/harbor.h"
#include "runner/tasks/rows.h"
#include "runner/tasks/task_folders.h"

namespace dsec {

struct TaskSource {
  std::variant<RowFile, TaskFolders, HarborSet> origin;
  std::string id = "id";
  std::vector<std::string> json_fields;
  std::vector<std::string> ids;  // Patterns; all, if empty.
  std::optional<int64_t> limit;
  std::optional<int64_t> seed;

  Template prompt;
  std::optional<FolderTemplate> copy;
  FilesTemplate files;
  std::optional<CommandTemplate> setup;
  Duration setup_timeout = 10min;
  std::vector<std::pair<std::string, Toml>> env_set;

  static TaskSource Of(const Toml& table);

  // As the user wrote it.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool chooses() const { return !ids.empty() || limit; }
  [[nodiscard]] const HarborSet* harbor() const { return std::get_if<HarborSet>(&origin); }

  // The chosen tasks, in order. A row's fields are decoded; its text is not.
  void ForEach(const std::function<void(const std::string& id, const Row&)>& visit) const;
  [[nodiscard]] Json Decode(Json row) const;
  // `env_set`, as KEY=VALUE.
  [[nodiscard]] std::vector<std::string> SpecOverrides(const Json& row) const;
};

}  // namespace dsec
