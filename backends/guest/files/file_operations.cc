#include "backends/guest/files/file_operations.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include <climits>

#include "base/error.h"
#include "base/os/file.h"

namespace dsec::guest {
namespace {

constexpr size_t kMostNames = 100'000;

Fd OpenPath(const std::string& path, int flags) {
  const mode_t mode = (flags & O_CREAT) != 0 ? 0666 : 0;
  Fd fd = TryOpenAt(AT_FDCWD, path, flags, RESOLVE_NO_MAGICLINKS, mode);
  if (!fd) throw PathError("open", path);
  return fd;
}

// Returns whether `path` itself was created.
bool MakePath(const std::string& path) {
  if (path.size() >= PATH_MAX || path.find('\0') != std::string::npos) {
    errno = EINVAL;
    throw PathError("create", path);
  }
  if (access(path.c_str(), F_OK) == 0) return false;
  for (size_t end = path.find('/', 1);; end = path.find('/', end + 1)) {
    const std::string folder = path.substr(0, end);
    const bool created = mkdir(folder.c_str(), 0777) == 0;
    if (!created && errno != EEXIST) throw PathError("create", folder);
    if (end == std::string::npos) return created;
  }
}

void PutContent(const PutRequest& request) {
  const int flags = O_WRONLY | O_CREAT | (request.offset == 0 ? O_TRUNC : 0);
  const Fd file = OpenRegular(request.path, flags);
  if (!Succeeds([&] { WriteAt(file.get(), request.offset, request.data); })) {
    throw PathError("write", request.path);
  }
  if (request.mode && fchmod(file.get(), *request.mode & 07777U) != 0) {
    throw PathError("set the mode of", request.path);
  }
}

FileKind KindOfMode(mode_t mode) {
  if (S_ISREG(mode)) return FileKind::kFile;
  if (S_ISDIR(mode)) return FileKind::kFolder;
  return S_ISLNK(mode) ? FileKind::kLink : FileKind::kOther;
}

std::string TargetOfLink(const Fd& link, const std::string& path) {
  std::string target(PATH_MAX, '\0');
  target.resize(Check(readlinkat(link.get(), "", target.data(), PATH_MAX), "read", path));
  return target;
}

// Collects the entries of one FileList, whose size it limits.
class FileLister {
 public:
  FileKind Add(const std::string& path) {
    constexpr Bytes kLargestListing = MiB(16);
    const Fd file = OpenPath(path, O_PATH | O_NOFOLLOW);
    const struct stat status = Stat(file.get());
    FileEntry& entry = list_.entries.emplace_back(
        FileEntry{.path = path,
                  .kind = KindOfMode(status.st_mode),
                  .mode = status.st_mode & 07777U,
                  .size = Bytes{static_cast<uint64_t>(status.st_size)},
                  .owner = NameOfId(users_, status.st_uid),
                  .group = NameOfId(groups_, status.st_gid),
                  .modified_milliseconds =
                      (std::clamp<int64_t>(status.st_mtim.tv_sec, 0, UINT32_MAX) * 1000) +
                      (status.st_mtim.tv_nsec / 1'000'000)});
    if (entry.kind == FileKind::kLink) {
      Succeeds([&] {
        entry.target = TargetOfLink(file, path);
        entry.target_kind = KindOfMode(Stat(OpenPath(path, O_PATH).get()).st_mode);
      });
    }
    size_ +=
        sizeof(entry) + path.size() + entry.target.size() + entry.owner.size() + entry.group.size();
    if (size_ > kLargestListing.count) {
      throw Error(Code::kTooLarge, "the listing is larger than 16 MiB", "list fewer levels");
    }
    return entry.kind;
  }

  // PATH_MAX bounds the depth of the recursion.
  void AddContentOf(const std::string& folder, int depth) {
    for (const std::string& name : ListFolder(OpenFolder(folder).get(), kMostNames)) {
      const std::string path = folder + (folder.ends_with('/') ? "" : "/") += name;
      try {
        if (Add(path) == FileKind::kFolder && depth > 1) AddContentOf(path, depth - 1);
      } catch (const Error& error) {
        // The entry has just been removed, or the user may not look inside it.
        if (error.code() != Code::kNotFound && error.code() != Code::kForbidden) throw;
      }
    }
  }

  FileList Take() { return std::move(list_); }

 private:
  using AccountNames = std::map<uint32_t, std::string>;

  static std::string NameOfId(const AccountNames& names, uint32_t id) {
    const auto found = names.find(id);
    return found == names.end() ? std::to_string(id) : found->second;
  }

  AccountNames users_ = ReadAccountNames("/etc/passwd");
  AccountNames groups_ = ReadAccountNames("/etc/group");
  FileList list_;
  size_t size_ = 0;
};

// A path as its open parent folder and its last component.
struct NameInFolder {
  explicit NameInFolder(std::string path) {
    while (path.ends_with('/')) path.pop_back();
    const size_t start = path.rfind('/') + 1;
    name = path.substr(start);
    if (name.empty() || name == "." || name == ".." || name.find('\0') != std::string::npos) {
      throw Error(Code::kBadName, "'" + path + "/' cannot be moved or removed");
    }
    folder = OpenPath(path.substr(0, start), O_PATH | O_DIRECTORY);
  }

  Fd folder;
  std::string name;
};

// Returns false if `name` is a folder.
bool UnlinkUnlessFolder(const Fd& folder, const std::string& name) {
  if (unlinkat(folder.get(), name.c_str(), 0) == 0 || errno == ENOENT) return true;
  if (errno != EISDIR) throw PathError("remove", name);
  return false;
}

// Unlike RemoveTree, it changes no permissions, and needs no /proc.
void RemoveFromFolder(const Fd& folder, const std::string& name, int depth) {
  constexpr int kDeepest = 256;  // Each level holds a file descriptor.
  if (UnlinkUnlessFolder(folder, name)) return;
  if (depth > kDeepest) throw Error(Code::kTooLarge, "the folders are nested too deeply");
  if (unlinkat(folder.get(), name.c_str(), AT_REMOVEDIR) == 0) return;
  const Fd inner = TryOpenBeneath(folder.get(), name, O_RDONLY | O_DIRECTORY);
  if (!inner) throw PathError("enter", name);
  for (const std::string& each : ListFolder(inner.get())) RemoveFromFolder(inner, each, depth + 1);
  if (unlinkat(folder.get(), name.c_str(), AT_REMOVEDIR) != 0) throw PathError("remove", name);
}

}  // namespace

Fd OpenFolder(const std::string& path) {
  if (!S_ISDIR(Stat(OpenPath(path, O_PATH).get()).st_mode)) {
    throw Error(Code::kInvalid, "'" + path + "' is not a folder");
  }
  return OpenPath(path, O_RDONLY | O_DIRECTORY);
}

Fd OpenRegular(const std::string& path, int flags) {
  Fd file = OpenPath(path, flags | O_NONBLOCK | O_NOCTTY);
  const mode_t type = Stat(file.get()).st_mode;
  if (S_ISDIR(type)) throw Error(Code::kIsFolder, "'" + path + "' is a folder");
  struct statfs filesystem{};
  Check(fstatfs(file.get(), &filesystem), "examine", path);
  if (!S_ISREG(type) || filesystem.f_type == PROC_SUPER_MAGIC) {
    throw Error(Code::kForbidden, "'" + path + "' is not an ordinary file");
  }
  return file;
}

void EnsureWorkdir(const std::string& path, const UserAccount& owner) {
  if (MakePath(path) && lchown(path.c_str(), owner.uid, owner.gid) != 0) {
    throw PathError("change the owner of", path);
  }
}

void CreateOrWritePath(const PutRequest& request) {
  const std::string& path = request.path;
  MakePath(path.substr(0, path.rfind('/') + 1));
  switch (request.kind) {
    case FileKind::kFile:
      PutContent(request);
      return;
    case FileKind::kFolder:
      if (MakePath(path) && request.mode) chmod(path.c_str(), *request.mode & 07777U);
      OpenPath(path, O_PATH | O_DIRECTORY);
      return;
    case FileKind::kLink:
      unlink(path.c_str());
      if (symlink(request.data.c_str(), path.c_str()) != 0) throw PathError("create", path);
      return;
    case FileKind::kOther:
      throw Error(Code::kInvalid, "only a file, a folder or a link can be created");
  }
}

FilePiece ReadFilePiece(const GetRequest& request) {
  const Fd file = OpenRegular(request.path, O_RDONLY);
  const struct stat status = Stat(file.get());
  const auto size = static_cast<uint64_t>(status.st_size);
  if (request.limit && size > request.limit->count) {
    throw Error(Code::kTooLarge, "'" + request.path + "' is larger than " +
                                     std::to_string(request.limit->count) + " bytes");
  }
  const uint64_t left = size - std::min(size, request.offset);
  std::string data(std::min(left, kLargestFilePiece.count), '\0');
  data.resize(ReadAt(file.get(), request.offset, data));
  return {.data = std::move(data), .last = left <= kLargestFilePiece.count, .inode = status.st_ino};
}

FileInfo StatPath(const std::string& path) {
  const Fd file = OpenPath(path, O_PATH | O_NOFOLLOW);
  const struct stat status = Stat(file.get());
  FileInfo info{.kind = KindOfMode(status.st_mode),
                .mode = status.st_mode & 07777U,
                .size = {static_cast<uint64_t>(status.st_size)}};
  if (info.kind == FileKind::kFolder) info.names = ListFolder(OpenFolder(path).get(), kMostNames);
  if (info.kind == FileKind::kLink) info.target = TargetOfLink(file, path);
  return info;
}

FileList ListFiles(const ListFilesRequest& request) {
  FileLister lister;
  if (request.depth > 0) {
    lister.AddContentOf(request.path, request.depth);
  } else {
    lister.Add(request.path);
  }
  return lister.Take();
}

void MovePath(const std::string& source, const std::string& destination) {
  OpenPath(source, O_PATH | O_NOFOLLOW);
  MakePath(destination.substr(0, destination.rfind('/', destination.find_last_not_of('/')) + 1));
  const NameInFolder from(source);
  const NameInFolder to(destination);
  if (renameat(from.folder.get(), from.name.c_str(), to.folder.get(), to.name.c_str()) != 0) {
    throw PathError("move '" + source + "' to", destination);
  }
}

void RemovePath(const std::string& path) {
  try {
    const NameInFolder removed(path);
    RemoveFromFolder(removed.folder, removed.name, 0);
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
  }
}

}  // namespace dsec::guest
