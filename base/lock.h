// Locks between processes. The kernel drops one when its holder dies, so a held lock proves that
// a process is alive, and a free one that its leftovers may be swept.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/file.h"

namespace dsec {

class Lock {
 public:
  // Empty if the folder is locked or gone.
  static std::optional<Lock> TryFolder(const Path& folder);
  // Creates a private folder and locks it, again if it is swept between the two.
  static Lock NewFolder(const Path& folder);
  // Locks one of the many slots of a lock file, which is created if absent.
  static std::optional<Lock> Try(const Path& file, uint64_t slot);
  static Lock Await(const Path& file, uint64_t slot);
  static bool IsHeld(const Path& file, uint64_t slot);

 private:
  explicit Lock(Fd file) : file_(std::move(file)) {}

  Fd file_;
};

// A private folder that is removed with its owner, or swept if the owner was killed.
class ScratchFolder {
 public:
  explicit ScratchFolder(const Path& parent);
  ScratchFolder(ScratchFolder&& other) noexcept;
  ScratchFolder& operator=(ScratchFolder&&) = delete;
  ~ScratchFolder();

  // Takes over the scratch folders in `parent` whose owners are gone.
  static std::vector<ScratchFolder> Abandoned(const Path& parent);

  // Whether this is the exact form of name that they have. Nothing else is ever swept.
  static bool IsName(std::string_view name);

  [[nodiscard]] const Path& path() const { return path_; }
  // Leaves the folder for a later sweep.
  void Abandon() { path_.clear(); }

 private:
  ScratchFolder(Path path, Lock lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  Path path_;
  Lock lock_;
};

}  // namespace dsec
