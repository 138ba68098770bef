#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "envspec/store/tree.h"

namespace dsec {

// Reads the files of a tree, one after another.
class ContentReader {
 public:
  // Gives `sink` exactly `entry.size` bytes, in pieces, or throws.
  void Read(const Entry& entry, const std::function<void(std::string_view)>& sink);
  std::string ReadWhole(const Entry& entry);

 private:
  std::shared_ptr<const Path> source_;
  Fd source_fd_;
  std::vector<char> buffer_;
};

}  // namespace dsec
