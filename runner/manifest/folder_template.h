#pragma once

#include <optional>

#include "envspec/spec.h"
#include "runner/manifest/template.h"

namespace dsec {

// A table's `copy`, `dest` and `exclude`: files of the host that become a layer of one task.
struct FolderTemplate {
  Template copy;
  Template dest{".", ""};
  ListTemplate exclude;
  Path folder;  // What `copy` is relative to.
  std::string where;

  // Empty if the table has no `copy`.
  static std::optional<FolderTemplate> Of(const Toml& table);

  // Throws if there are no such files.
  [[nodiscard]] Section Render(const Bindings& bindings, const std::string& workdir) const;
};

}  // namespace dsec
