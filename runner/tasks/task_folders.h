// One task for each folder that a glob matches.

#pragma once

#include <string>
#include <vector>

#include "runner/manifest/template.h"
#include "runner/tasks/rows.h"

namespace dsec {

struct TaskFolders {
  std::string name;                                      // The glob, as the user wrote it.
  Path base;                                             // Where it starts from.
  std::vector<std::pair<std::string, Template>> fields;  // Each with the path of its file.

  // From the [tasks] table.
  static TaskFolders Of(const Toml& table);
};

// In order of name. A row has `id`, `dir` and the fields.
void ForEachRow(const TaskFolders& folders, const std::function<void(const Row&)>& visit);

// A user's file as text, the same however their editor saved it. It must be UTF-8.
std::string ReadText(const Path& file);
// The same for a script, whose comments may be in an older encoding.
std::string ReadScript(const Path& file);

}  // namespace dsec
