#include "backends/disk/unmeasured_files.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "backends/disk/disk_usage.h"
#include "base/error.h"
#include "base/text.h"

namespace dsec::backend {
namespace {

// A container could make the search endless, with many threads and file descriptors.
constexpr Duration kLongestSearchForFiles = 2s;

// As /proc/PID/maps shows it.
std::string DeviceNumberText(dev_t device) {
  return fmt::format("{:02x}:{:02x}", major(device), minor(device));
}

class UnmeasuredFileSearch {
 public:
  // `process` is a folder in /proc. Throws if the process has ended.
  bool FindInProcess(const Path& process) {
    std::set<ino_t> measured;
    for (const std::string& number : ListFolder(process / "fd")) {
      if (const auto file = StatIfDeleted(process / "fd" / number)) measured.insert(file->st_ino);
    }
    return std::ranges::any_of(ListFolder(process / "task"), [&](const std::string& id) {
      bool found = false;
      Succeeds([&] { found = FindInThread(process / "task" / id, measured); });
      return found || Clock::now() > deadline_;
    });
  }

 private:
  [[nodiscard]] bool FindInThread(const Path& thread, const std::set<ino_t>& measured) const {
    if (StatIfDeleted(thread / "exe") || MapsDeletedFile(thread, measured)) return true;
    return std::ranges::any_of(ListFolder(thread / "fd"), [&](const std::string& number) {
      const Path link = thread / "fd" / number;
      if (const auto file = StatIfDeleted(link)) return !measured.contains(file->st_ino);
      if (std::error_code gone; !is_socket(link, gone)) return false;
      const std::string details = ReadFile(thread / "fdinfo" / number);
      return Contains(details, "scm_fds:") && !Contains(details, "scm_fds: 0\n");
    });
  }

  // A line is "ADDRESSES PERMISSIONS OFFSET DEVICE INODE PATH". Shared memory shows as deleted too.
  [[nodiscard]] bool MapsDeletedFile(const Path& thread, const std::set<ino_t>& measured) const {
    struct stat shm{};
    stat((thread / "root/dev/shm").c_str(), &shm);
    const std::string maps = ReadFile(thread / "maps");
    return std::ranges::any_of(Split(maps, '\n'), [&](std::string_view line) {
      if (!line.ends_with(" (deleted)")) return false;
      const std::vector<std::string_view> words = Words(line);
      return words.at(3) != anonymous_memory_ && words.at(3) != DeviceNumberText(shm.st_dev) &&
             !measured.contains(ParseNumber<ino_t>(words.at(4)).value_or(0));
    });
  }

  std::string anonymous_memory_ = DeviceNumberText(Stat(MemoryFile("device").get()).st_dev);
  Deadline deadline_ = After(kLongestSearchForFiles);
};

}  // namespace

bool MayHoldUnmeasuredFiles(const Path& proc) {
  UnmeasuredFileSearch search;
  return std::ranges::any_of(ListFolder(proc), [&](const std::string& name) {
    bool found = false;
    if (ParseNumber<pid_t>(name)) Succeeds([&] { found = search.FindInProcess(proc / name); });
    return found;
  });
}

}  // namespace dsec::backend
