#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dsec {

// Whether all of `text` fits `glob`, which may have `*`, `?`, sets as in a shell, and `\` before a
// letter that stands for itself. A slash is a letter like any other.
//
// fnmatch(3) will not do: it takes a byte for a letter or, under C.UTF-8 in glibc 2.36, either one,
// so that `??` matches "я" and `[а-я]` misses "ж".
bool MatchesGlob(std::string_view glob, std::string_view text);

// Removes from `text` and returns what `?` matches: one UTF-8 sequence, or a stray byte.
std::string_view TakeLetter(std::string_view& text);

// Path patterns. `*`, `?` and `[a-z]` stay within one name, and `**` stands for any number of
// names. A pattern that matches a folder matches all beneath it.
class Globs {
 public:
  // Patterns that are not absolute start from the folder `base`, which is no pattern.
  Globs(const std::vector<std::string>& patterns, std::string_view base);

  // `path` is absolute.
  [[nodiscard]] bool Match(std::string_view path) const;
  // Whether `path`, or something that could lie beneath it, matches.
  [[nodiscard]] bool Reach(std::string_view path) const;

 private:
  std::vector<std::vector<std::string>> patterns_;
};

// `text` as a pattern that matches only itself.
std::string EscapeGlob(std::string_view text);

// Whether `path` is `folder` or lies beneath it. Both are normal.
bool IsWithin(std::string_view path, std::string_view folder);

// `path`, taken from `base` if it is relative, without ".", ".." or a final slash.
std::string NormalPath(std::string_view base, std::string_view path);

}  // namespace dsec
