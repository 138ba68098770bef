#include "backends/disk/disk_usage.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <memory>
#include <set>

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"

namespace dsec::backend {
namespace {

// Linux rejects paths of 4,096 bytes, so a deeper folder is opened relative to an open base folder.
constexpr size_t kMaxRelativePathLength = 3500;
// Each base folder may hold a file descriptor. A tree that needs more, with paths of about 900 KB,
// cannot be measured and counts as too large.
constexpr int kMaxBaseFolders = 256;

struct UnmeasuredFolder {
  std::shared_ptr<const Fd> base;
  std::string path;  // From `base`.
  int bases_above = 0;
};

class DiskUsageCounter {
 public:
  void Add(const struct stat& status) {
    const bool seen_before =
        !S_ISDIR(status.st_mode) && status.st_nlink != 1 && !inodes_.insert(status.st_ino).second;
    const uint64_t allocated = static_cast<uint64_t>(status.st_blocks) * 512;
    total_.count += std::max(seen_before ? 0 : allocated, kMinBytesPerFile.count);
  }

  [[nodiscard]] Bytes total() const { return total_; }

 private:
  std::set<ino_t> inodes_;
  Bytes total_;
};

void AddDeletedFiles(const Path& folder, DiskUsageCounter& used) {
  for (const std::string& name : ListFolder(folder)) {
    if (const auto file = StatIfDeleted(folder / name)) used.Add(*file);
  }
}

}  // namespace

std::optional<struct stat> StatIfDeleted(const Path& link) {
  struct stat status{};
  struct statfs filesystem{};
  if (stat(link.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 0 &&
      statfs(link.c_str(), &filesystem) == 0 && filesystem.f_type == OVERLAYFS_SUPER_MAGIC) {
    return status;
  }
  return std::nullopt;
}

Bytes MeasureDiskUsage(const Path& upper, const Path& proc, Bytes stop_above) {
  DiskUsageCounter used;
  std::vector<std::string> entries;
  Succeeds([&] { entries = ListFolder(proc); });
  for (const std::string& entry : entries) {
    if (ParseNumber<pid_t>(entry)) Succeeds([&] { AddDeletedFiles(proc / entry / "fd", used); });
  }
  std::vector<UnmeasuredFolder> folders = {
      {.base = std::make_shared<const Fd>(Open(upper, O_PATH | O_DIRECTORY)), .path = "."}};
  while (!folders.empty() && used.total() <= stop_above) {
    UnmeasuredFolder next = std::move(folders.back());
    folders.pop_back();
    const auto folder = std::make_shared<const Fd>(
        TryOpenBeneath(next.base->get(), next.path, O_PATH | O_DIRECTORY));
    if (next.path.size() > kMaxRelativePathLength) {
      next = {.base = folder, .path = ".", .bases_above = next.bases_above + 1};
      if (next.bases_above > kMaxBaseFolders) return {stop_above.count + 1};
    }
    std::vector<std::string> names;
    Succeeds([&] { names = ListFolder(folder->get()); });  // It may have gone meanwhile.
    for (const std::string& name : names) {
      struct stat status{};
      if (fstatat(folder->get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
      used.Add(status);
      if (!S_ISDIR(status.st_mode)) continue;
      folders.push_back({next.base, fmt::format("{}/{}", next.path, name), next.bases_above});
    }
  }
  return used.total();
}

}  // namespace dsec::backend
