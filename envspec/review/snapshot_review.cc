#include "envspec/review/snapshot_review.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/text.h"
#include "envspec/layer/content_reader.h"
#include "envspec/layer/snapshot_budget.h"
#include "envspec/review/file_diff.h"

namespace dsec::envspec {
namespace {

constexpr Bytes kLargestDiffedFile = MiB(1);
constexpr Bytes kMostDiff = MiB(4);
constexpr int kMostDiffs = 2000;
constexpr Bytes kLargestRecord = MiB(16);
// The bytes that a file adds to the reply besides its path, and the limit for all files together.
constexpr size_t kSizeOfFields = 100;
constexpr Bytes kLargestListing = MiB(48);

// Whether `path` is a by-product, such as a cache or a log, rather than an agent's work.
bool IsCacheOrScratchFile(const std::string& path, const std::string& workdir) {
  static const Globs kAnywhere(
      {"**/.git", "**/__pycache__", "**/.*_cache", "**/.cache", "**/node_modules", "**/.*_history"},
      "/");
  static const Globs kOutside(
      {"/tmp", "/run", "/var/tmp", "/var/cache", "/var/log", "/var/lib/apt", "/var/lib/dpkg"}, "/");
  const bool is_inside = IsWithin(path, workdir) && workdir != "/";
  return kAnywhere.Match(is_inside ? path.substr(workdir.size()) : path) ||
         (!is_inside && kOutside.Match(path));
}

size_t ListedSize(const ChangedFile& file) { return file.path.size() + kSizeOfFields; }

bool IsLink(const TreeEntry* entry) { return entry != nullptr && entry->kind == EntryKind::kLink; }

// Returns null for a folder or a whiteout.
const TreeEntry* AsFile(const TreeEntry* entry) {
  return entry != nullptr && !entry->is_folder() && entry->kind != EntryKind::kWhiteout ? entry
                                                                                        : nullptr;
}

class SnapshotReviewer {
 public:
  SnapshotReviewer(LayerStack beneath, FileTree layer, std::string workdir,
                   const ReviewRequest& request)
      : beneath_(std::move(beneath)),
        layer_(SimplifyLayer(std::move(layer), beneath_)),
        review_{.workdir = std::move(workdir)},
        whole_(request.whole),
        required_(request.required, review_.workdir) {}

  Review BuildReview() {
    for (const auto& [path, entry] : layer_) {
      RecordChange(path, AsFile(&entry));
      if (entry.is_folder()) continue;
      for (const std::string& lost : beneath_.Descendants(path)) RecordChange(lost, nullptr);
    }
    std::ranges::sort(review_.files, {}, &ChangedFile::path);
    MarkPackaged();
    FitListing();
    AddDiffs();
    return std::move(review_);
  }

 private:
  void RecordChange(const std::string& path, const TreeEntry* now) {
    const TreeEntry* old = AsFile(beneath_.Find(path));
    if (old == nullptr ? now == nullptr : now != nullptr && IsSame(*old, *now)) return;
    ChangedFile file{.path = path, .change = ChangeKind::kModified, .is_link = IsLink(now)};
    if (now == nullptr) file.change = ChangeKind::kDeleted;
    if (old == nullptr) {
      file.change = ChangeKind::kAdded;
      file.hides = ShadowedProgram(path);
    }
    review_.files.push_back(std::move(file));
  }

  bool IsSame(const TreeEntry& old, const TreeEntry& now) {
    if (old.kind != now.kind || old.size != now.size || old.target != now.target ||
        (old.mode & 0100U) != (now.mode & 0100U)) {
      return false;
    }
    const auto digest = [&](const TreeEntry& entry) {
      Hasher hasher;
      reader_.Read(entry, [&](std::string_view piece) { hasher.Add(piece); });
      return hasher.Finish();
    };
    return now.kind != EntryKind::kFile || digest(old) == digest(now);
  }

  [[nodiscard]] std::string ShadowedProgram(const std::string& path) const {
    const std::string_view folder = ParentOf(path);
    if (folder != "/usr/local/bin" && folder != "/usr/local/sbin" && folder != "/usr/sbin") {
      return "";
    }
    for (const char* later : {"/usr/local/bin", "/usr/bin", "/bin"}) {
      std::string program = later + path.substr(folder.size());
      if (beneath_.Find(program) != nullptr) return program;
    }
    return "";
  }

  std::string ContentOf(const TreeEntry& entry) {
    return entry.kind == EntryKind::kFile ? reader_.ReadWhole(entry) : entry.target;
  }

  // dpkg and pip each keep a list of a package's files. Both the old and the new version of a
  // changed list are read, so files that an upgrade or a removal deletes are marked too.
  void MarkPackaged() {
    for (const ChangedFile& file : review_.files) {
      const std::string& path = file.path;
      const bool is_dpkg = path.starts_with("/var/lib/dpkg/info/") &&
                           (path.ends_with(".list") || path.ends_with(".md5sums"));
      if (!is_dpkg && !path.ends_with(".dist-info/RECORD")) continue;
      const std::string base = is_dpkg ? "/" : std::string(ParentOf(ParentOf(path))) + "/";
      for (const TreeEntry* version : {AsFile(beneath_.Find(path)), NewEntry(path)}) {
        if (version == nullptr || version->size > kLargestRecord.count) continue;
        const std::string record = ContentOf(*version);
        for (std::string_view line : Words(record, "\r\n")) {
          if (path.ends_with(".md5sums")) {
            line = Trim(line.substr(std::min<size_t>(line.size(), 32)));
          }
          MarkPathPackaged(NormalPath(base, is_dpkg ? line : line.substr(0, line.find(','))));
        }
      }
    }
  }

  void MarkPathPackaged(const std::string& listed) {
    const std::string_view folder = ParentOf(listed);
    std::string path = listed;
    // Packages still list paths in /bin on systems where /bin is a symlink to /usr/bin.
    Succeeds([&] { path = beneath_.Resolve(std::string(folder)) + listed.substr(folder.size()); });
    const auto found = std::ranges::lower_bound(review_.files, path, {}, &ChangedFile::path);
    if (found != review_.files.end() && found->path == path) found->packaged = true;
  }

  [[nodiscard]] const TreeEntry* NewEntry(const std::string& path) const {
    const auto found = layer_.find(path);
    return found == layer_.end() ? nullptr : AsFile(&found->second);
  }

  // Drops files that are not required until the listing fits in a reply. Changes to the image's own
  // files are the best evidence for an audit, and scratch files are the least.
  void FitListing() {
    size_t size = 0;
    for (const ChangedFile& file : review_.files) size += ListedSize(file);
    if (size <= kLargestListing.count) return;
    std::vector<std::tuple<bool, bool, ptrdiff_t, ChangedFile*>> droppable;
    for (ChangedFile& file : review_.files) {
      if (required_.Include(file.path)) continue;
      droppable.emplace_back(file.packaged || IsCacheOrScratchFile(file.path, review_.workdir),
                             file.change == ChangeKind::kAdded && file.hides.empty(),
                             std::ranges::count(file.path, '/'), &file);
    }
    std::ranges::sort(droppable);
    for (; size > kLargestListing.count; droppable.pop_back()) {
      if (droppable.empty()) throw Error(Code::kTooLarge, "too many files have changed");
      ChangedFile& file = *std::get<ChangedFile*>(droppable.back());
      size -= ListedSize(file);
      file.path.clear();
    }
    review_.unlisted = static_cast<int64_t>(
        std::erase_if(review_.files, [](const ChangedFile& file) { return file.path.empty(); }));
  }

  // The most relevant files get their diffs first, so that many new files cannot use up the limit.
  void AddDiffs() {
    const std::string& workdir = review_.workdir;
    std::vector<ChangedFile*> files;
    for (ChangedFile& file : review_.files) {
      if (!file.packaged && !IsCacheOrScratchFile(file.path, workdir)) files.push_back(&file);
    }
    std::ranges::sort(files, {}, [&](const ChangedFile* file) {
      return std::tuple(!IsWithin(file->path, workdir), file->change == ChangeKind::kAdded,
                        std::ranges::count(file->path, '/'), file);
    });
    files.resize(std::min<size_t>(files.size(), kMostDiffs));
    size_t total = 0;
    for (ChangedFile* file : files) {
      if (total > kMostDiff.count) break;
      total += (file->diff = DiffOf(file->path)).size();
    }
  }

  std::string DiffOf(const std::string& path) {
    std::array<std::optional<FileVersion>, 2> versions;
    for (size_t i = 0; const TreeEntry* entry : {AsFile(beneath_.Find(path)), NewEntry(path)}) {
      std::optional<FileVersion>& version = versions.at(i++);
      if (entry == nullptr) continue;
      if (entry->size > kLargestDiffedFile.count || entry->kind == EntryKind::kFifo) return "";
      version = {ContentOf(*entry), (entry->mode & 0100U) != 0 ? 0100755U : 0100644U};
      if (IsLink(entry)) version->mode = 0120000;
    }
    const bool is_inside =
        IsWithin(path, review_.workdir) && path != review_.workdir && review_.workdir != "/";
    return DiffFile(
        path.substr(is_inside ? review_.workdir.size() + 1 : 1), versions[0], versions[1],
        std::ranges::count(whole_, path.substr(path.rfind('/') + 1)) > 0 ? kWholeFileContext : 3);
  }

  LayerStack beneath_;
  FileTree layer_;
  Review review_;
  const std::vector<std::string>& whole_;
  RequiredSnapshotPaths required_;
  ContentReader reader_;
};

}  // namespace

Review ReviewSnapshot(LayerStore& layers, const std::vector<Digest>& image,
                      const ReviewRequest& request, const std::string& workdir) {
  for (const Digest& layer : request.snapshot.layers()) layers.Verify(layer);
  LayerStack beneath = layers.LoadStack(image);
  for (const Digest& layer : request.snapshot.baseline) {
    beneath.Push(std::make_shared<const FileTree>(layers.Read(layer)));
  }
  FileTree changes;
  for (const Digest& layer : request.snapshot.changes) SquashLayers(changes, layers.Read(layer));
  return SnapshotReviewer(std::move(beneath), std::move(changes), workdir, request).BuildReview();
}

}  // namespace dsec::envspec
