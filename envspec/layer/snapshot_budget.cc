#include "envspec/layer/snapshot_budget.h"

#include <fmt/format.h>

#include "base/log.h"

namespace dsec::envspec {
namespace {

// Room for about half a million entries.
constexpr Bytes kOptionalMetadata = MiB(256);

}  // namespace

RequiredSnapshotPaths::RequiredSnapshotPaths(const PathFilter& filter, std::string_view workdir)
    : keep_(filter.keep.empty() ? std::vector<std::string>{"/"} : filter.keep, workdir),
      exclude_(filter.exclude, workdir),
      excluded_workdir_(exclude_.Match(workdir) && !exclude_.Match("/")
                            ? std::vector<std::string>{"."}
                            : std::vector<std::string>(),
                        workdir) {}

bool RequiredSnapshotPaths::Include(std::string_view path) const {
  return keep_.CouldMatchBeneath(path) &&
         (!exclude_.Match(path) || excluded_workdir_.CouldMatchBeneath(path));
}

SnapshotBudget::SnapshotBudget(Bytes content_limit, const PathFilter& required,
                               std::string_view workdir)
    : required_paths_(required, workdir),
      required_(content_limit, {LayerSizeBudget::kMaxMetadataSize.count -
                                (required.empty() ? 0 : kOptionalMetadata.count)}),
      optional_(content_limit, kOptionalMetadata) {}

bool SnapshotBudget::Admit(const std::string& path, TreeEntry& entry, bool is_hard_link) {
  if (required_paths_.Include(path)) {
    required_.Add(path, entry, is_hard_link);
    return true;
  }
  const std::optional<std::string> problem = optional_.TryAdd(path, entry, is_hard_link);
  if (!problem) return true;
  if (!std::exchange(has_left_out_, true)) {
    LogInfo(fmt::format("a snapshot is incomplete outside the paths that it requires: {:.200}",
                        *problem));
  }
  entry.xattrs.clear();
  return !optional_.TryAdd(path, entry, is_hard_link);
}

}  // namespace dsec::envspec
