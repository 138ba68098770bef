#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace dsec {

struct FileVersion {
  std::string content;  // For a link, its target.
  uint32_t mode = 0;    // As git has it: 0100644, 0100755 or 0120000.
};

inline constexpr uint32_t kWholeFile = 1'000'000;  // Lines of context.

// What `git diff` would print for the relative `path`. An empty side is a file that is absent.
std::string DiffFile(const std::string& path, const std::optional<FileVersion>& before,
                     const std::optional<FileVersion>& after, uint32_t context);

}  // namespace dsec
