// Finds the files that contain given lines of text. The search for leaks indexes each layer once,
// and then looks up the secrets of every task.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace dsec::runner {

using LineSet = std::unordered_set<std::string_view>;

// Returns the lines that are long enough to identify `text`, without indentation or a patch's '+'.
LineSet DistinctiveLines(std::string_view text);

// Keeps 8 bytes for each line, with a hash of 40 bits in place of the text.
class LineHashIndex {
 public:
  // Of a JSON or JSON Lines file, it indexes the lines of the strings.
  void Add(const std::string& path, std::string text);
  // Call this between the last Add() and the first Match().
  void Finish();

  // For each file that has any of `lines`, by path: the total size of those that it has.
  [[nodiscard]] std::map<std::string, size_t> Match(const LineSet& lines) const;
  [[nodiscard]] size_t line_count() const { return entries_.size(); }

 private:
  std::vector<std::string> paths_;
  std::vector<uint64_t> entries_;  // A line's hash, and in the low bits an index into `paths_`.
};

}  // namespace dsec::runner
