#include "envspec/layer/unpack.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <ranges>
#include <unordered_map>

#include "base/error.h"
#include "envspec/layer/content_reader.h"

namespace dsec::envspec {
namespace {

// Makes a file's capabilities valid only in the user namespaces whose root is `root_id`. Otherwise
// an image that root has unpacked would grant them on the host too.
void ConfineFileCapabilities(std::string& attribute, uint32_t root_id) {
  vfs_ns_cap_data data{};
  std::memcpy(&data, attribute.data(), std::min(attribute.size(), sizeof(data)));
  data.magic_etc =
      htole32(VFS_CAP_REVISION_3 | (le32toh(data.magic_etc) & VFS_CAP_FLAGS_EFFECTIVE));
  data.rootid = htole32(root_id);
  attribute.assign(reinterpret_cast<const char*>(&data), sizeof(data));
}

// In a FileTree every parent is a folder, so no path that is written passes through a symlink.
class TreeUnpacker {
 public:
  TreeUnpacker(const Path& folder, uint32_t first_id, uint32_t ids, const char* opaque_mark)
      : root_(Open(folder, O_PATH | O_DIRECTORY)),
        first_id_(first_id),
        ids_(ids),
        opaque_mark_(opaque_mark) {}

  void Unpack(const FileTree& tree) {
    for (const auto& [path, entry] : tree) Check(Create(&path[1], entry), "unpack", path);
    // Iterate backwards, so that a folder's time is set after its children's.
    for (const auto& [path, entry] : std::views::reverse(tree)) {
      if (entry.kind != EntryKind::kWhiteout) ApplyMetadata(&path[1], entry);
    }
    ApplyMetadata(".", TreeEntry());
  }

 private:
  int Create(const char* path, const TreeEntry& entry) {
    switch (entry.kind) {
      case EntryKind::kFolder:
        return mkdirat(root_.get(), path, 0700);
      case EntryKind::kLink:
        return symlinkat(entry.target.c_str(), root_.get(), path);
      case EntryKind::kFile:
        break;
      default:
        return mknodat(root_.get(), path, entry.kind == EntryKind::kFifo ? S_IFIFO : S_IFCHR, 0);
    }
    if (const auto [first, is_new] = written_.emplace(entry.content.get(), path);
        !is_new && entry.content) {
      return linkat(root_.get(), first->second, root_.get(), path, 0);
    }
    const Fd file = TryOpenBeneath(root_.get(), path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (file && entry.size > 0) WriteContent(file, entry);
    return file.get();
  }

  void WriteContent(const Fd& file, const TreeEntry& entry) {
    const auto write = [&](std::string_view piece) { WriteAll(file.get(), piece); };
    const std::optional<DataRanges>& sparse_data = entry.content->sparse_data;
    if (!sparse_data) {
      reader_.Read(entry, write);
      return;
    }
    Check(ftruncate(file.get(), static_cast<off_t>(entry.size)), "unpack a sparse file");
    auto range = sparse_data->begin();
    uint64_t written = 0;  // Bytes of `range` written so far.
    reader_.ReadRanges(entry, *sparse_data, [&](std::string_view piece) {
      WriteAt(file.get(), range->offset + written, piece);
      written += piece.size();
      if (written < range->size) return;
      ++range;
      written = 0;
    });
  }

  // The owner is set first, because changing it clears setuid bits and capabilities.
  void ApplyMetadata(const char* path, const TreeEntry& entry) const {
    const auto id = [&](uint32_t own) { return UnpackedOwner(own, first_id_, ids_); };
    Check(fchownat(root_.get(), path, id(entry.uid), id(entry.gid), AT_SYMLINK_NOFOLLOW),
          "set the owner of", path);
    if (entry.kind != EntryKind::kLink) {
      const std::string whole = PathOf(root_.get()) + "/" + path;
      for (const auto& [name, value] : UnpackedXattrs(entry, first_id_, opaque_mark_)) {
        Check(lsetxattr(whole.c_str(), name.c_str(), value.data(), value.size(), 0),
              "set an attribute of", path);
      }
      Check(fchmodat(root_.get(), path, entry.mode, 0), "set the mode of", path);
    }
    const timespec time{.tv_sec = entry.modified / 1s, .tv_nsec = (entry.modified % 1s).count()};
    const std::array times = {time, time};
    Check(utimensat(root_.get(), path, times.data(), AT_SYMLINK_NOFOLLOW), "set the time of", path);
  }

  Fd root_;
  uint32_t first_id_;
  uint32_t ids_;
  const char* opaque_mark_;
  ContentReader reader_;
  std::unordered_map<const ContentLocation*, const char*> written_;
};

}  // namespace

uint32_t UnpackedOwner(uint32_t owner, uint32_t first_id, uint32_t ids) {
  const uint32_t substitute = kNobodyId < ids ? kNobodyId : 0;
  return first_id + (owner < ids ? owner : substitute);
}

std::map<std::string, std::string> UnpackedXattrs(const TreeEntry& entry, uint32_t first_id,
                                                  const char* opaque_mark) {
  std::map<std::string, std::string> xattrs = entry.xattrs;
  // An index may come from anywhere, and must not give overlayfs orders of its own.
  std::erase_if(xattrs, [](const auto& xattr) { return !IsKeptXattr(xattr.first); });
  if (entry.opaque) xattrs[opaque_mark] = "y";
  if (const auto granted = xattrs.find("security.capability"); granted != xattrs.end()) {
    ConfineFileCapabilities(granted->second, first_id);
  }
  return xattrs;
}

void UnpackTree(const FileTree& tree, const Path& folder, uint32_t first_id, uint32_t ids,
                const char* opaque_mark) {
  TreeUnpacker(folder, first_id, ids, opaque_mark).Unpack(tree);
}

}  // namespace dsec::envspec
