#include "runner/agents/completion.h"

#include <algorithm>

#include "base/text.h"

namespace dsec {

std::vector<Fence> FindFences(std::string_view text) {
  std::vector<Fence> fences;
  std::string_view opening;  // The run of marks that opened the current block.
  size_t indent = 0;
  if (text.ends_with('\n')) text.remove_suffix(1);
  for (std::string_view line : Split(text, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    const size_t blanks = std::min(line.find_first_not_of(' '), line.size());
    const std::string_view rest = Trim(line);
    const bool is_fence = rest.starts_with("```") || rest.starts_with("~~~");
    const std::string_view marks = is_fence ? rest.substr(0, rest.find_first_not_of(rest[0])) : "";
    if (opening.empty()) {
      if (!is_fence || rest.find('`', marks.size()) != std::string_view::npos) continue;
      const std::vector<std::string_view> info = Words(rest.substr(marks.size()));
      fences.push_back({.language = info.empty() ? "" : Lower(info[0])});
      opening = marks;
      indent = blanks;
    } else if (marks == rest && marks.starts_with(opening) && blanks < indent + 4) {
      opening = {};
    } else {
      fences.back().code.append(line.substr(std::min(indent, blanks))).append("\n");
    }
  }
  return fences;
}

Extraction Extraction::Of(const Toml& agent, Extract fallback) {
  Extraction extraction{.extract = fallback};
  agent.Read("extract", extraction.extract, &Toml::Enum<Extract>);
  agent.Read("stop", extraction.stop, &Toml::Strings);
  if (std::ranges::count(extraction.stop, "") > 0) {
    throw agent.Require("stop").Complaint("holds an empty string");
  }
  return extraction;
}

std::string Extraction::Apply(std::string text) const {
  if (extract != Extract::kRaw) {
    std::vector<Fence> fences = FindFences(text);
    if (!fences.empty()) {
      text = std::move((extract == Extract::kFirstFence ? fences.front() : fences.back()).code);
    }
  }
  size_t end = text.size();
  for (const std::string& marker : stop) end = std::min(end, text.find(marker));
  text.resize(end);
  return text;
}

}  // namespace dsec
