#include "envspec/builder.h"

#include <sys/utsname.h>

#include <fmt/format.h>

#include "base/child.h"
#include "base/text.h"
#include "base/wire.h"
#include "envspec/debian.h"
#include "envspec/git.h"
#include "envspec/overlap.h"
#include "envspec/store/scan.h"
#include "envspec/store/tar.h"

namespace dsec {
namespace {

template <class... Parts>
Digest KeyOf(std::string_view step, const Parts&... parts) {
  return DigestOf(Encode(std::string(step), parts...));
}

std::string Architecture() {
  utsname host{};
  uname(&host);
  return host.machine;
}

std::string Title(const Section& section) {
  return section.kind == LayerKind::kToolkit ? "toolkit " + section.name : section.name;
}

// The folders down to `dest`, with the owners and modes that they have in the base: a layer's
// folders cover those beneath, and /tmp must stay as it is. Nothing else of the base matters.
Tree FoldersDownTo(const std::string& dest, const Stack& base) {
  Tree folders;
  for (std::string_view path = dest; path.size() > 1; path = ParentOf(path)) {
    Entry& folder = folders[std::string(path)];
    const Entry* old = base.Find(path);
    if (old == nullptr) continue;
    if (!old->is_folder()) {
      throw Error(Code::kInvalid, fmt::format("'{}' is a file in the base", path));
    }
    folder = {.mode = old->mode, .uid = old->uid, .gid = old->gid};
  }
  return folders;
}

void Graft(Tree& tree, const std::string& dest, const Tree& files, const Globs& exclude) {
  for (const auto& [path, entry] : files) {
    if (!exclude.Match(path)) Insert(tree, dest == "/" ? path : dest + path, entry);
  }
}

Runtime BuildRuntime(const Section& section) {
  Runtime runtime{
      .backend = BackendKind::kContainer,
      .workdir = section.dest,
      .user = "root",
      .env = section.env,
      .cpus = Limits::kMostCpus,
      .memory = GiB(1024),
      .disk = GiB(256),
      .pids = 8192,
      .idle_timeout = 1min,
      .network = Network{section.offline ? NetworkMode::kNone : NetworkMode::kUnconfinedHost}};
  // How the builder reaches the network is no part of what a step makes, so these are in no key.
  for (const char* name :
       {"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}) {
    if (!section.offline && !Getenv(name).empty()) runtime.env.emplace(name, Getenv(name));
  }
  return runtime;
}

}  // namespace

BuiltImage Builder::Build(const Spec& spec) {
  BuiltImage built = Assemble(spec);
  built.name = spec.name;
  built.digest = store_.PutImage(built.image);
  store_.Name(built.name, built.digest);
  return built;
}

BuiltImage Builder::Assemble(const Spec& spec) {
  BuiltImage built = std::visit([&](const auto& source) { return BuildBase(source); }, spec.base);
  if (!spec.base_packages.empty()) {
    const Section packages{.name = "packages", .dest = "/", .packages = spec.base_packages};
    built = With(built, packages.name, LayerKind::kBase, BuildSection(packages, built.image));
  }
  const Image base = built.image;
  for (const Section& section : spec.sections) {
    const CachedLayer layer = Within(Title(section), [&] { return BuildSection(section, base); });
    built = With(std::move(built), section.name, section.kind, layer);
  }
  const auto apart = std::span(built.image.layers).subspan(base.layers.size());
  for (std::string& warning : FindOverlaps(apart, store_.layers())) {
    built.warnings.push_back(std::move(warning));
  }
  built.image.runtime = spec.runtime;
  return built;
}

BuiltImage Builder::With(BuiltImage built, std::string name, LayerKind kind,
                         const CachedLayer& layer) {
  built.image.layers.push_back({.name = std::move(name),
                                .kind = kind,
                                .digest = layer.digest,
                                .size = store_.layers().Size(layer.digest)});
  built.cached.push_back(layer.cached);
  return built;
}

BuiltImage Builder::BuildBase(const DebianSource& source) {
  const std::string name = "debian " + source.suite;
  const Digest key = KeyOf("debian", Architecture(), source.suite, source.mirror, source.packages);
  return With({}, name, LayerKind::kBase, cache_.GetForTree(key, [&](const Path& scratch) {
    progress_(name + ": downloading and installing packages");
    return BootstrapDebian(source, scratch);
  }));
}

BuiltImage Builder::BuildBase(const TarSource& source) {
  const auto unpack = [&](const Path& scratch) {
    progress_("base: reading " + source.file.filename().native());
    return Offload([&] { return ReadTar(source.file, scratch / "spool"); });
  };
  return With({}, "base", LayerKind::kBase,
              cache_.GetForFiles("tar", ScanFiles(source.file, {}), unpack));
}

BuiltImage Builder::BuildBase(const FolderSource& source) {
  Tree root = Offload([&] { return ScanRoot(source.folder); });
  return With({}, "base", LayerKind::kBase, cache_.GetForFiles("dir", root, [&](const Path&) {
    progress_("base: packing " + source.folder.native());
    return std::move(root);
  }));
}

BuiltImage Builder::BuildBase(const SpecSource& source) { return Assemble(*source.spec); }

CachedLayer Builder::BuildSection(const Section& section, const Image& base) {
  if (!section.has_commands()) return BuildFiles(section, base);
  Snapshot files;
  if (section.has_files()) files.changes = {BuildFiles(section, base).digest};
  std::vector<std::pair<std::optional<std::string>, std::vector<std::string>>> commands;
  commands.reserve(section.run.size());
  for (const Command& command : section.run) commands.emplace_back(command.script, command.argv);
  const Digest key =
      KeyOf("run", Architecture(), section.portable ? std::vector<Digest>() : base.digests(),
            base.runtime.env, base.runtime.shell, section.version, files.changes, section.dest,
            section.packages, commands, section.env, section.offline);
  return cache_.Get(
      key, [&](const Holder& holder) { return RunCommands(section, base, files, holder); });
}

CachedLayer Builder::BuildFiles(const Section& section, const Image& base) {
  const Stack beneath = store_.layers().Stacked(base.digests());
  const std::string dest = beneath.Resolve(section.dest);
  const Globs nothing({}, "/");
  Tree copied = FoldersDownTo(dest, beneath);
  std::optional<GitCommit> commit;
  Offload([&] {
    if (section.git) commit = ResolveCommit(*section.git, store_.root() / "git");
    for (const Path& path : section.copy) {
      Graft(copied, dest, ScanFiles(path, section.exclude), nothing);
    }
  });
  const std::string recipe =
      Encode(std::string("files"), section.version, commit ? commit->id : "", section.exclude);
  return cache_.GetForFiles(recipe, copied, [&](const Path& scratch) {
    progress_(Title(section) + ": packing files");
    Tree tree;
    if (commit) {
      std::vector<std::string> exclude = section.exclude;
      if (!exclude.empty()) {
        exclude.emplace_back(".git");  // The history has the excluded files too.
      }
      Graft(tree, dest, Offload([&] { return CheckOut(*commit, scratch); }), Globs(exclude, "/"));
    }
    Graft(tree, "/", copied, nothing);
    return tree;
  });
}

Digest Builder::RunCommands(const Section& section, const Image& base, const Snapshot& files,
                            const Holder& holder) {
  const OwnedSandbox sandbox(client_.Create({.image = store_.PutImage(base).text,
                                             .runtime = BuildRuntime(section),
                                             .from = files,
                                             .labels = {{"build", Title(section)}}}));
  const auto run = [&](Command command, const std::string& shown) {
    progress_(fmt::format("{}: {}", Title(section), shown));
    command.timeout = section.timeout;
    command.output_limit = KiB(16);
    const ExecResult result = sandbox.Exec(command);
    if (result.ok()) return;
    throw Error(Code::kInvalid, fmt::format("'{}' failed ({})\n{}", shown, result.Describe(),
                                            Trim(result.out.Text() + result.err.Text())));
  };
  if (!section.packages.empty()) {
    run(InstallPackages(section.packages),
        fmt::format("install {}", fmt::join(section.packages, " ")));
  }
  for (const Command& command : section.run) run(command, command.Describe());

  const Snapshot made = sandbox.TakeSnapshot({.holder = holder}).value_or(Snapshot());
  return made.changes.empty() ? store_.layers().Publish({}, holder) : made.changes.front();
}

}  // namespace dsec
