#include "cluster/node/layers/served_tree.h"

#include <algorithm>
#include <unordered_map>

#include "envspec/layer/content_reader.h"
#include "envspec/layer/unpack.h"

namespace dsec::cluster {
namespace {

mode_t FileTypeOf(envspec::EntryKind kind) {
  switch (kind) {
    case envspec::EntryKind::kFile:
      return S_IFREG;
    case envspec::EntryKind::kFolder:
      return S_IFDIR;
    case envspec::EntryKind::kLink:
      return S_IFLNK;
    case envspec::EntryKind::kFifo:
      return S_IFIFO;
    case envspec::EntryKind::kWhiteout:
      break;
  }
  return S_IFCHR;  // With the device number 0, which overlayfs takes for a whiteout.
}

uint64_t StoredSizeOf(const envspec::TreeEntry& file) {
  if (!file.content->sparse_data) return file.size;
  uint64_t size = 0;
  for (const FileDataExtent& range : *file.content->sparse_data) size += range.size;
  return size;
}

}  // namespace

// In a FileTree, a folder comes before its children, and they come in the order of their names.
ServedTree::ServedTree(envspec::FileTree tree, const backend::SandboxIdRange& ids)
    : tree_(std::move(tree)), ids_(ids), inodes_{{.entry = &root_, .links = 2}} {
  std::unordered_map<std::string_view, Number> folders = {{"", 0}};
  std::unordered_map<const envspec::ContentLocation*, Number> files;
  for (const auto& [path, entry] : tree_) {
    const std::string_view parent_path = envspec::ParentOf(path);
    const Number parent = folders.at(parent_path);
    Number number = inodes_.size();
    if (entry.content) number = files.try_emplace(entry.content.get(), number).first->second;
    if (number < inodes_.size()) {
      ++inodes_[number].links;
    } else {
      inodes_.push_back({.entry = &entry, .parent = parent});
    }
    if (entry.is_folder()) {
      folders[path] = number;
      ++inodes_[number].links;
      ++inodes_[parent].links;
    }
    inodes_[parent].children.push_back(
        {std::string_view(path).substr(parent_path.size() + 1), number});
  }
}

std::optional<ServedTree::Number> ServedTree::Find(Number folder, std::string_view name) const {
  const std::vector<Child>& children = at(folder).children;
  const auto found = std::ranges::lower_bound(children, name, {}, &Child::name);
  if (found == children.end() || found->name != name) return std::nullopt;
  return found->number;
}

struct stat ServedTree::Status(Number number) const {
  const envspec::TreeEntry& entry = *at(number).entry;
  const bool is_link = entry.kind == envspec::EntryKind::kLink;
  struct stat status{};
  status.st_mode = FileTypeOf(entry.kind) | (is_link ? ACCESSPERMS : entry.mode & ALLPERMS);
  status.st_nlink = at(number).links;
  status.st_uid = envspec::UnpackedOwner(entry.uid, ids_.first, ids_.count);
  status.st_gid = envspec::UnpackedOwner(entry.gid, ids_.first, ids_.count);
  status.st_size = static_cast<off_t>(is_link ? entry.target.size() : entry.size);
  if (entry.content) status.st_blocks = static_cast<blkcnt_t>((StoredSizeOf(entry) + 511) / 512);
  status.st_mtim = {.tv_sec = entry.modified / 1s, .tv_nsec = (entry.modified % 1s).count()};
  status.st_atim = status.st_ctim = status.st_mtim;
  return status;
}

std::map<std::string, std::string> ServedTree::Xattrs(Number number) const {
  return envspec::UnpackedXattrs(*at(number).entry, ids_.first, ids_.opaque_mark());
}

std::string ServedTree::Read(Number file, uint64_t offset, size_t size) const {
  const envspec::TreeEntry& entry = *at(file).entry;
  std::string bytes;
  if (offset >= entry.size || size == 0) return bytes;
  envspec::ContentReader().ReadRanges(entry, {{offset, std::min(size, entry.size - offset)}},
                                      [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

std::optional<uint64_t> ServedTree::Seek(Number file, uint64_t offset, int whence) const {
  const envspec::TreeEntry& entry = *at(file).entry;
  if (offset >= entry.size) return std::nullopt;
  if (!entry.content->sparse_data) return whence == SEEK_DATA ? offset : entry.size;
  const DataRanges& data = *entry.content->sparse_data;
  const auto next = std::ranges::upper_bound(data, offset, {}, &FileDataExtent::end);
  if (whence == SEEK_HOLE)
    return next != data.end() && next->offset <= offset ? next->end() : offset;
  if (next == data.end()) return std::nullopt;
  return std::max(offset, next->offset);
}

}  // namespace dsec::cluster
