// Finds the parts of a sparse file that hold data. The rest of the file reads as zeros. The layer
// writer and the guest of a VM use it to preserve holes.

#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/os/fd.h"

namespace dsec::inline base {

struct FileDataExtent {
  uint64_t offset = 0;
  uint64_t size = 0;

  [[nodiscard]] uint64_t end() const { return offset + size; }
  bool operator==(const FileDataExtent&) const = default;

  static void Fields(auto& self, auto&& field) {
    field("offset", self.offset);
    field("size", self.size);
  }
};

// In ascending order, not empty and not overlapping.
using DataRanges = std::vector<FileDataExtent>;

// Whether ranges from an untrusted source follow the rule for DataRanges, and lie within the file.
inline bool AreValidRanges(const DataRanges& ranges, uint64_t file_size) {
  uint64_t end = 0;
  for (const FileDataExtent& range : ranges) {
    if (range.offset < end || range.offset >= file_size || range.size == 0 ||
        range.size > file_size - range.offset) {
      return false;
    }
    end = range.end();
  }
  return true;
}

// The data ranges of the regular file `name` in `folder`. Returns nullopt if the file has less than
// 64 KiB of holes, or if its filesystem does not report them.
inline std::optional<DataRanges> FindDataRanges(int folder, const std::string& name,
                                                const struct stat& status) {
  constexpr off_t kLeastHoles = off_t{64} * 1024;
  if (status.st_size - (status.st_blocks * 512) < kLeastHoles) return std::nullopt;
  const Fd file(openat(folder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  DataRanges ranges;
  for (off_t end = 0; end < status.st_size;) {
    const off_t start = lseek(file.get(), end, SEEK_DATA);
    if (start >= status.st_size || (start < 0 && errno == ENXIO)) break;
    end = std::min(lseek(file.get(), start, SEEK_HOLE), status.st_size);
    if (start < 0 || end <= start || end - start == status.st_size) return std::nullopt;
    ranges.push_back({static_cast<uint64_t>(start), static_cast<uint64_t>(end - start)});
  }
  return ranges;
}

}  // namespace dsec::inline base
