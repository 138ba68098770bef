// Strict TOML: every value knows its file, line and key, and every complaint names them.

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/fields.h"
#include "base/file.h"
#include "base/units.h"

namespace dsec {

// A TOML file as it was read, with the `key=value` overrides of the command line.
struct TomlSource {
  std::string file;  // As the user named it.
  std::string folder;
  std::string text;
  std::vector<std::string> overrides;
  // What paths in those are relative to; if empty, the current folder.
  std::string overrides_folder;
  // The same, by override, for those that were given before the others.
  std::map<std::string, std::string> earlier_folders;

  static TomlSource Read(const Path& file, std::vector<std::string> overrides = {});
  // Adds overrides whose paths are relative to the current folder.
  void Override(const std::vector<std::string>& more);

  static void Fields(auto& self, auto&& field) {
    field("file", self.file);
    field("folder", self.folder);
    field("text", self.text);
    field("overrides", self.overrides);
    field("overrides_folder", self.overrides_folder);
    field("earlier_folders", self.earlier_folders);
  }
};

// One value of a document. Each accessor throws kInvalid if the value has another type.
class Toml {
 public:
  // An override's value is TOML if it parses as such, and otherwise a string.
  static Toml Parse(const TomlSource& source);

  // Refuses any other key of this table, and suggests the nearest of these.
  void Allow(const std::vector<std::string_view>& keys) const;
  [[nodiscard]] std::optional<Toml> Find(std::string_view key) const;
  // By keys with dots between them.
  [[nodiscard]] std::optional<Toml> FindPath(std::string_view keys) const;
  [[nodiscard]] Toml Require(std::string_view key) const;
  [[nodiscard]] std::vector<std::pair<std::string, Toml>> Members() const;
  [[nodiscard]] std::vector<Toml> Items() const;

  [[nodiscard]] bool IsString() const;
  [[nodiscard]] bool IsList() const;
  [[nodiscard]] bool IsTable() const;
  [[nodiscard]] bool IsOverride() const;

  [[nodiscard]] std::string String() const;
  // A string, or a number or boolean as it would be written.
  [[nodiscard]] std::string Scalar() const;
  // A list of strings, or one string alone.
  [[nodiscard]] std::vector<std::string> Strings() const;
  [[nodiscard]] bool Bool() const;
  [[nodiscard]] int64_t Integer(int64_t least, int64_t most) const;
  [[nodiscard]] double Number(double least, double most) const;
  // More than zero: a string with a unit, or a number of seconds.
  [[nodiscard]] Duration Time() const;
  [[nodiscard]] Bytes Size() const;
  // What a path here is relative to: its file's folder, or that of the overrides.
  [[nodiscard]] Path Folder() const;
  [[nodiscard]] Path HostPath() const;
  [[nodiscard]] std::string AsJson() const;
  // The index of this string among `choices`.
  [[nodiscard]] size_t Choice(const std::vector<std::string_view>& choices) const;

  template <NamedEnum E>
  [[nodiscard]] E Enum() const {
    return static_cast<E>(Choice(AllNames<E>()));
  }

  // Stores what `get` makes of the value at `key`, if there is one.
  template <class T, class Get, class... Args>
  void Read(std::string_view key, T& into, Get get, const Args&... args) const {
    if (const std::optional<Toml> value = Find(key)) into = std::invoke(get, *value, args...);
  }

  // "eval.toml:14: verify.timeout"
  [[nodiscard]] std::string Where() const;
  [[nodiscard]] Error Complaint(std::string_view problem, std::string hint = {}) const;

 private:
  struct Document;
  struct Access;

  Toml(std::shared_ptr<const Document> document, const void* node, std::string key)
      : document_(std::move(document)), node_(node), key_(std::move(key)) {}

  std::shared_ptr<const Document> document_;
  const void* node_;
  std::string key_;
};

}  // namespace dsec
