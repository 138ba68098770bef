#include "runner/grading/diff_lines.h"

#include <algorithm>

#include "base/text.h"

namespace dsec {

DiffLines DiffLines::Of(std::string_view diff) {
  DiffLines lines;
  bool in_hunk = false;
  for (const std::string_view line : Words(diff, "\n")) {
    in_hunk = line.starts_with("@@") || (in_hunk && !line.starts_with("diff "));
    const std::string_view text = Trim(line.substr(1));
    if (!in_hunk || text.empty() || (line[0] != '+' && line[0] != '-')) continue;
    std::string& side = line[0] == '+' ? lines.added : lines.removed;
    side.append(side.empty() ? "\n" : "").append(text).append("\n");
  }
  return lines;
}

bool MentionsAny(std::string_view text, std::initializer_list<std::string_view> phrases) {
  const std::string lower = Lower(text);
  return std::ranges::any_of(phrases,
                             [&](std::string_view phrase) { return Contains(lower, phrase); });
}

}  // namespace dsec
