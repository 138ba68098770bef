#include "envspec/layer/file_tree.h"

#include <algorithm>

#include <climits>
#include <fmt/format.h>

#include "base/error.h"
#include "envspec/layer/sparse_layout.h"

namespace dsec::envspec {

void LayerSizeBudget::Add(std::string_view path, const TreeEntry& entry, bool is_hard_link) {
  if (auto problem = TryAdd(path, entry, is_hard_link)) throw Error(Code::kTooLarge, *problem);
}

std::optional<std::string> LayerSizeBudget::TryAdd(std::string_view path, const TreeEntry& entry,
                                                   bool is_hard_link) {
  constexpr size_t kMostXattrBytes = KiB(60).count;
  if (path.size() > kMaxPathLength || entry.target.size() >= PATH_MAX ||
      path.size() - ParentOf(path).size() > NAME_MAX + 1) {
    return fmt::format("the path '{:.100}...' is too long", path);
  }
  size_t xattr_bytes = 0;
  for (const auto& [name, value] : entry.xattrs) xattr_bytes += name.size() + value.size() + 8;
  if (xattr_bytes > kMostXattrBytes) {
    return fmt::format("the extended attributes of '{}' are too large", path);
  }
  uint64_t metadata = 384 + (2 * path.size()) + entry.target.size() + xattr_bytes;
  uint64_t content = is_hard_link ? 0 : entry.size;
  if (!is_hard_link && entry.content && entry.content->sparse_data) {
    const SparseLayout layout = ChooseSparseLayout(entry.size, *entry.content->sparse_data);
    metadata += layout.map_size + (layout.stored.size() * sizeof(FileDataExtent));
    content = layout.stored_size;
  }
  if (metadata > metadata_limit_.count - metadata_.count) {
    return "there are too many files for a layer";
  }
  if (content > content_limit_.count - content_.count) {
    return "the files are larger than " + Format(content_limit_);
  }
  metadata_.count += metadata;
  content_.count += content;
  return std::nullopt;
}

Duration FileTime(int64_t seconds, int64_t nanoseconds) {
  constexpr int64_t kLastSecond = 9'000'000'000;
  return std::chrono::seconds(std::clamp<int64_t>(seconds, 0, kLastSecond)) + Duration(nanoseconds);
}

void EraseEntriesUnder(FileTree& tree, std::string_view path) {
  const auto range = EntriesUnder(tree, path);
  tree.erase(range.begin(), range.end());
}

void InsertEntry(FileTree& tree, const std::string& path, TreeEntry entry) {
  for (std::string_view parent = ParentOf(path); !parent.empty(); parent = ParentOf(parent)) {
    const auto [place, added] = tree.try_emplace(std::string(parent));
    if (!place->second.is_folder()) {
      throw Error(Code::kInvalid, fmt::format("'{}' lies beneath '{}', which is a {}", path, parent,
                                              NameOf(place->second.kind)));
    }
    if (!added) break;
  }
  if (!entry.is_folder()) EraseEntriesUnder(tree, path);
  tree.insert_or_assign(path, std::move(entry));
}

bool IsKeptXattr(std::string_view name) {
  return name == "security.capability" ||
         (name.starts_with("user.") && !name.starts_with("user.overlay.") &&
          name.size() <= NAME_MAX);
}

}  // namespace dsec::envspec
