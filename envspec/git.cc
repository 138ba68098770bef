#include "envspec/git.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <git2.h>

#include "base/text.h"
#include "envspec/store/scan.h"

namespace dsec {
namespace {

constexpr const char* kBranch = "refs/heads/main";

void RequireGit(int result) {
  if (result >= 0) return;
  const git_error* cause = git_error_last();
  throw Error(Code::kInvalid, cause != nullptr ? cause->message : "libgit2 failed");
}

// Calls one of libgit2's constructors, and owns what it makes.
template <class T, class... Parameters, class... Arguments>
std::unique_ptr<T, void (*)(T*)> Make(void (*release)(T*), int (*make)(T**, Parameters...),
                                      Arguments... arguments) {
  T* made = nullptr;
  RequireGit(make(&made, arguments...));
  return {made, release};
}

void StartLibrary() {
  [[maybe_unused]] static const bool kStarted = [] {
    RequireGit(git_libgit2_init());
    // The check guards against hooks and filters, of which libgit2 runs none. It would only stop
    // root from reading the repository of the user who ran sudo.
    git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
    // Settings such as core.autocrlf must not make one commit two different layers.
    for (const auto level :
         {GIT_CONFIG_LEVEL_SYSTEM, GIT_CONFIG_LEVEL_XDG, GIT_CONFIG_LEVEL_GLOBAL}) {
      git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, level, "");
    }
    return true;
  }();
}

auto OpenRepository(const Path& path) {
  return Make(git_repository_free, git_repository_open, path.c_str());
}

std::string CommitId(const Path& path, const std::string& revision) {
  const auto repository = OpenRepository(path);
  const auto commit = Make(git_object_free, git_revparse_single, repository.get(),
                           (revision + "^{commit}").c_str());
  return git_oid_tostr_s(git_object_id(commit.get()));
}

void Fetch(const Path& mirror, const std::string& url) {
  const auto repository = OpenRepository(mirror);
  const auto remote =
      Make(git_remote_free, git_remote_create_anonymous, repository.get(), url.c_str());
  const std::vector<std::string> wanted = {"+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*",
                                           "+HEAD:refs/dsec/head"};
  std::vector<char*> pointers = CStrings(wanted);
  const git_strarray refspecs{.strings = pointers.data(), .count = wanted.size()};
  git_fetch_options options = GIT_FETCH_OPTIONS_INIT;
  options.proxy_opts.type = GIT_PROXY_AUTO;
  RequireGit(git_remote_fetch(remote.get(), &refspecs, &options, nullptr));
  WriteFile(mirror / "HEAD", "ref: refs/dsec/head\n");
}

// This libgit2 cannot walk a shallow history by itself. Returns the commits at its edge.
std::string AddShallowHistory(git_repository* source, git_packbuilder* pack, const git_oid& tip,
                              const std::string& shallow) {
  std::string edge;
  std::set<std::string> seen;
  for (std::vector<git_oid> todo = {tip}; !todo.empty();) {
    const git_oid id = todo.back();
    todo.pop_back();
    const std::string text = git_oid_tostr_s(&id);
    if (!seen.insert(text).second) continue;
    RequireGit(git_packbuilder_insert_commit(pack, &id));
    if (shallow.find(text) != std::string::npos) {
      edge += text + "\n";
      continue;
    }
    const auto commit = Make(git_commit_free, git_commit_lookup, source, &id);
    for (unsigned i = 0; i < git_commit_parentcount(commit.get()); ++i) {
      todo.push_back(*git_commit_parent_id(commit.get(), i));
    }
  }
  return edge;
}

void CopyHistory(const Path& from, const git_oid& tip, const Path& git_folder) {
  const auto source = OpenRepository(from);
  const auto pack = Make(git_packbuilder_free, git_packbuilder_new, source.get());
  if (const auto shallow =
          ReadFileIfPresent(Path(git_repository_commondir(source.get())) / "shallow")) {
    const std::string edge = AddShallowHistory(source.get(), pack.get(), tip, *shallow);
    if (!edge.empty()) WriteFile(git_folder / "shallow", edge);
  } else {
    const auto walk = Make(git_revwalk_free, git_revwalk_new, source.get());
    RequireGit(git_revwalk_push(walk.get(), &tip));
    RequireGit(git_packbuilder_insert_walk(pack.get(), walk.get()));
  }
  RequireGit(git_packbuilder_write(pack.get(), (git_folder / "objects/pack").c_str(), 0, nullptr,
                                   nullptr));
}

// Returns the commit's time.
Duration WriteWorkTree(const Path& folder, const git_oid& id) {
  const auto repository = OpenRepository(folder);
  const auto commit = Make(git_commit_free, git_commit_lookup, repository.get(), &id);
  const auto tree = Make(git_tree_free, git_commit_tree, commit.get());
  git_checkout_options options = GIT_CHECKOUT_OPTIONS_INIT;
  options.checkout_strategy = GIT_CHECKOUT_FORCE;
  RequireGit(git_checkout_head(repository.get(), &options));
  // An index without this machine's inode numbers, so that the layer is the same everywhere.
  const auto index = Make(git_index_free, git_repository_index, repository.get());
  RequireGit(git_index_clear(index.get()));
  RequireGit(git_index_read_tree(index.get(), tree.get()));
  RequireGit(git_index_write(index.get()));
  return std::chrono::seconds(
      std::clamp<int64_t>(git_commit_time(commit.get()), 0, INT64_MAX / 1'000'000'000));
}

}  // namespace

GitCommit ResolveCommit(const GitSource& source, const Path& mirrors) {
  StartLibrary();
  return Within(source.where, [&]() -> GitCommit {
    if (source.location.starts_with('/')) {
      return {source.location, CommitId(source.location, source.revision)};
    }
    const Digest url = DigestOf(source.location);
    GitCommit commit{.repository = mirrors / HexOf(url)};
    MakeFolders(mirrors);
    const Lock lock = Lock::Await(mirrors / "lock", SlotOf(url));
    Make(git_repository_free, git_repository_init, commit.repository.c_str(), 1U);
    const auto resolve = [&] { commit.id = CommitId(commit.repository, source.revision); };
    if (!BestEffort(resolve) || !commit.id.starts_with(source.revision)) {
      Fetch(commit.repository, source.location);
      resolve();
    }
    return commit;
  });
}

Tree CheckOut(const GitCommit& commit, const Path& scratch) {
  StartLibrary();
  git_oid id{};
  RequireGit(git_oid_fromstr(&id, commit.id.c_str()));
  const Path folder = scratch / "checkout";
  Make(git_repository_free, git_repository_init, folder.c_str(), 0U);
  CopyHistory(commit.repository, id, folder / ".git");
  WriteFile(folder / ".git" / kBranch, commit.id + "\n");
  WriteFile(folder / ".git/HEAD", fmt::format("ref: {}\n", kBranch));
  const Duration committed = WriteWorkTree(folder, id);

  Tree tree = ScanFiles(folder, {});
  for (auto& [path, entry] : tree) {
    entry.modified = committed;
    if (entry.kind != EntryKind::kLink) entry.mode = (entry.mode & 0100U) != 0 ? 0755 : 0644;
  }
  return tree;
}

}  // namespace dsec
