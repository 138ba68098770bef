#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace dsec {

// The changed lines of a unified diff that are not blank: trimmed, and each between line breaks.
struct DiffLines {
  std::string added;
  std::string removed;

  static DiffLines Of(std::string_view diff);
};

// Whatever the case of `text`. `phrases` are in lower case.
bool MentionsAny(std::string_view text, std::initializer_list<std::string_view> phrases);

}  // namespace dsec
