#include "envspec/store/tree.h"

#include <algorithm>

#include <climits>
#include <fmt/format.h>

#include "base/error.h"

namespace dsec {

void TreeBudget::Add(std::string_view path, const Entry& entry, bool is_hard_link) {
  // Room for about two million ordinary entries.
  constexpr Bytes kMostMetadata = GiB(1);
  constexpr size_t kMostXattrBytes = KiB(60).count;
  if (path.size() > kLongestPath || entry.target.size() >= PATH_MAX ||
      path.size() - ParentOf(path).size() > NAME_MAX + 1) {
    throw Error(Code::kTooLarge, fmt::format("the path '{:.100}...' is too long", path));
  }
  size_t xattr_bytes = 0;
  for (const auto& [name, value] : entry.xattrs) xattr_bytes += name.size() + value.size() + 8;
  if (xattr_bytes > kMostXattrBytes) {
    throw Error(Code::kTooLarge,
                fmt::format("the extended attributes of '{}' are too large", path));
  }
  metadata_.count += 384 + (2 * path.size()) + entry.target.size() + xattr_bytes;
  if (metadata_ > kMostMetadata) {
    throw Error(Code::kTooLarge, "there are too many files for a layer");
  }
  if (is_hard_link) return;
  if (entry.size > content_limit_.count - content_.count) {
    throw Error(Code::kTooLarge, "the files are larger than " + Format(content_limit_));
  }
  content_.count += entry.size;
}

Duration FileTime(int64_t seconds, int64_t nanoseconds) {
  constexpr int64_t kLastSecond = 9'000'000'000;
  return std::chrono::seconds(std::clamp<int64_t>(seconds, 0, kLastSecond)) + Duration(nanoseconds);
}

void EraseBeneath(Tree& tree, std::string_view path) {
  const auto range = Beneath(tree, path);
  tree.erase(range.begin(), range.end());
}

void Insert(Tree& tree, const std::string& path, Entry entry) {
  for (std::string_view parent = ParentOf(path); !parent.empty(); parent = ParentOf(parent)) {
    const auto [place, added] = tree.try_emplace(std::string(parent));
    if (!place->second.is_folder()) {
      throw Error(Code::kInvalid, fmt::format("'{}' lies beneath '{}', which is a {}", path, parent,
                                              NameOf(place->second.kind)));
    }
    if (!added) break;
  }
  if (!entry.is_folder()) EraseBeneath(tree, path);
  tree.insert_or_assign(path, std::move(entry));
}

bool IsKeptXattr(std::string_view name) {
  return name == "security.capability" ||
         (name.starts_with("user.") && !name.starts_with("user.overlay.") &&
          name.size() <= NAME_MAX);
}

}  // namespace dsec
