#include "base/glob.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstdint>

#include "base/file.h"
#include "base/text.h"

namespace dsec {
namespace {

enum class Fit : uint8_t { kNone, kAncestor, kMatch };

// Tracks every place in the pattern that the names so far can reach, so `**` never backtracks.
Fit FitOf(const std::vector<std::string>& pattern, std::string_view path) {
  std::vector<bool> at(pattern.size() + 1);
  at[0] = true;
  const auto skip_stars = [&] {
    for (size_t i = 0; i < pattern.size(); ++i) {
      at[i + 1] = at[i + 1] || (at[i] && pattern[i] == "**");
    }
    return static_cast<bool>(at.back());
  };
  for (const std::string_view word : Words(path, "/")) {
    if (skip_stars()) return Fit::kMatch;
    const std::string name(word);
    for (size_t i = pattern.size(); i-- > 0;) {
      if (!at[i] || pattern[i] == "**") continue;
      at[i] = false;
      if (fnmatch(pattern[i].c_str(), name.c_str(), 0) == 0) at[i + 1] = true;
    }
    if (std::ranges::count(at, true) == 0) return Fit::kNone;
  }
  return skip_stars() ? Fit::kMatch : Fit::kAncestor;
}

}  // namespace

Globs::Globs(const std::vector<std::string>& patterns, std::string_view base) {
  for (const std::string& pattern : patterns) {
    const std::string whole = NormalPath(EscapeGlob(base), pattern);
    const std::vector<std::string_view> names = Words(whole, "/");
    patterns_.emplace_back(names.begin(), names.end());
  }
}

bool Globs::Match(std::string_view path) const {
  return std::ranges::any_of(
      patterns_, [&](const auto& pattern) { return FitOf(pattern, path) == Fit::kMatch; });
}

bool Globs::Reach(std::string_view path) const {
  return std::ranges::any_of(
      patterns_, [&](const auto& pattern) { return FitOf(pattern, path) != Fit::kNone; });
}

std::string EscapeGlob(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

bool IsWithin(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) &&
         (folder == "/" || path.size() == folder.size() || path[folder.size()] == '/');
}

std::string NormalPath(std::string_view base, std::string_view path) {
  std::string normal = (Path(base) / path).lexically_normal();
  if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  return normal;
}

}  // namespace dsec
