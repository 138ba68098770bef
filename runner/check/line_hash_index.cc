#include "runner/check/line_hash_index.h"

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/codec/json.h"

namespace dsec::runner {
namespace {

constexpr size_t kShortestDistinctiveLine = 6;
constexpr uint64_t kFileBits = (uint64_t{1} << 24) - 1;

uint64_t HashOfLine(std::string_view line) {
  return std::hash<std::string_view>()(line) & ~kFileBits;
}

template <class Visit>
void ForEachDistinctiveLine(std::string_view text, const Visit& visit) {
  for (std::string_view line : Split(text, '\n')) {
    line = Trim(line.substr(line.starts_with('+') ? 1 : 0));
    if (line.size() >= kShortestDistinctiveLine) visit(line);
  }
}

// A data set holds code as JSON strings.
std::string StringsIn(std::string_view json) {
  std::string strings;
  const auto collect = [&](int /*depth*/, Json::parse_event_t event, const Json& value) {
    if (event == Json::parse_event_t::value && value.is_string()) {
      strings += value.get<std::string>() + "\n";
    }
    return event != Json::parse_event_t::value;
  };
  Succeeds([&] { return Json::parse(json, collect); });
  return strings;
}

}  // namespace

LineSet DistinctiveLines(std::string_view text) {
  LineSet lines;
  ForEachDistinctiveLine(text, [&](std::string_view line) { lines.insert(line); });
  return lines;
}

void LineHashIndex::Add(const std::string& path, std::string text) {
  if (paths_.size() > kFileBits) throw Error(Code::kTooLarge, "too many files to search for leaks");
  if (path.ends_with(".json")) text = StringsIn(text);
  if (path.ends_with(".jsonl")) {
    const std::string rows = std::exchange(text, "");
    for (const std::string_view row : Words(rows, "\n")) text += StringsIn(row);
  }
  ForEachDistinctiveLine(
      text, [&](std::string_view line) { entries_.push_back(HashOfLine(line) | paths_.size()); });
  paths_.push_back(path);
}

void LineHashIndex::Finish() {
  std::ranges::sort(entries_);
  entries_.erase(std::ranges::unique(entries_).begin(), entries_.end());
  entries_.shrink_to_fit();
}

std::map<std::string, size_t> LineHashIndex::Match(const LineSet& lines) const {
  std::map<std::string, size_t> sizes;
  for (const std::string_view line : lines) {
    const uint64_t hash = HashOfLine(line);
    for (auto entry = std::ranges::lower_bound(entries_, hash);
         entry != entries_.end() && (*entry & ~kFileBits) == hash; ++entry) {
      sizes[paths_[*entry & kFileBits]] += line.size();
    }
  }
  return sizes;
}

}  // namespace dsec::runner
