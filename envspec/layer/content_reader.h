// Reads the content of a FileTree's files, whether that is in a host folder, an archive's spool
// file, a local layer or a shared store. All code that needs a TreeEntry's bytes uses it.

#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "envspec/layer/file_tree.h"

namespace dsec::envspec {

// Keeps the last source open, so use one reader for many files.
class ContentReader {
 public:
  using Sink = std::function<void(std::string_view)>;

  // Passes exactly `entry.size` bytes to `sink`, in pieces, or throws.
  void Read(const TreeEntry& entry, const Sink& sink);
  // The same for parts of the file, in order. No piece spans two ranges.
  void ReadRanges(const TreeEntry& entry, const DataRanges& ranges, const Sink& sink);
  std::string ReadWhole(const TreeEntry& entry);

 private:
  // Returns an empty Fd if the content is a range of a larger file rather than a file of its own.
  Fd OpenContent(const ContentLocation& content);
  // `stored` is a position and a size among the bytes that `content` points to.
  void ReadStored(const ContentLocation& content, const Fd& own_file, FileDataExtent stored,
                  const Sink& sink);

  std::shared_ptr<const Path> source_;
  Fd source_fd_;
  std::vector<char> buffer_;
};

}  // namespace dsec::envspec
