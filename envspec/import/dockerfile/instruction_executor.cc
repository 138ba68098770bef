#include "envspec/import/dockerfile/instruction_executor.h"

#include <fcntl.h>

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "envspec/import/dockerfile/copy_layer_builder.h"
#include "envspec/import/dockerfile/remote_sources.h"
#include "envspec/layer/content_reader.h"
#include "envspec/layer/tar.h"

namespace dsec::envspec::dockerfile {
namespace {

constexpr const char* kRunScript =
    R"(f=$(mktemp) && cat > "$f" && chmod +x "$f" && "$f" < /dev/null; s=$?; rm -f "$f"; exit $s)";

TreeEntry SpoolFile(std::string_view text, const Path& scratch) {
  const auto spool = std::make_shared<const Path>(scratch / RandomHex(8));
  WriteFile(*spool, text);
  return {.kind = EntryKind::kFile,
          .mode = 0644,
          .size = text.size(),
          .content = std::make_shared<ContentLocation>(ContentLocation{.source = spool})};
}

std::optional<FileTree> UnpackIfTar(const TreeEntry& file, const Path& scratch) {
  if (file.kind != EntryKind::kFile || file.size == 0) return std::nullopt;
  return Offload([&] {
    Path path = *file.content->source / file.content->relative_path;
    if (file.content->relative_path.empty()) {  // It is in a layer, and not a file of its own.
      path = scratch / RandomHex(8);
      const Fd copy = Open(path, O_WRONLY | O_CREAT | O_EXCL);
      ContentReader().Read(file, [&](std::string_view piece) { WriteAll(copy.get(), piece); });
    }
    return IsTar(path) ? std::optional(ReadTar(path, scratch / RandomHex(8), kTimeOfImpliedFolder))
                       : std::nullopt;
  });
}

// Adds each kind of CopyInput to the layer of one COPY or ADD.
struct CopyInputAdder {
  BuildSession& session;
  const StageState& stage;
  const DockerfileCopyOptions& options;
  const SourceFiles& source;
  CopyLayerBuilder& copy;
  std::string where;
  Path scratch;
  // Files from a layer or an archive have no inode and ctime, so the cache key must identify them.
  std::string recipe = Encode(std::string("dockerfile copy"), source.layers);

  void operator()(const CopySourcePattern& files) {
    if (options.keeps_parents) {
      copy.AddWithParents(source.files, files.pattern);
      recipe += Encode(std::string("with parents"), files.pattern);
      return;
    }
    for (const std::string& path : CopyLayerBuilder::Match(source.files, files.pattern)) {
      recipe += Encode(path);
      const TreeEntry* file = source.files.Find(source.files.Resolve(path));
      if (options.unpacks_local_archives && file != nullptr && AddIfArchive(*file)) continue;
      copy.Add(source.files, path);
    }
  }

  void operator()(const Heredoc& heredoc) {
    const std::string text = stage.ContentOf(heredoc);
    copy.AddFile(heredoc.name, SpoolFile(text, scratch));
    recipe += Encode(text);
  }

  void operator()(const RemoteFile& remote) {
    const Digest layer = FetchRemoteFile(session, remote, where);
    recipe += Encode(layer);
    const TreeEntry file = session.store().layers().Read(layer).begin()->second;
    if (options.unpacks_remote_archives && AddIfArchive(file)) return;
    copy.AddFile(FileNameOf(remote), file);
  }

  void operator()(const RemoteRepository& repository) {
    const Digest layer = FetchRemoteRepository(session, repository, where);
    recipe += Encode(layer, repository.folder);
    const LayerStack files = LoadSourceFiles(session, {layer}).files;
    const std::string folder = files.Resolve(NormalPath("/", repository.folder));
    if (!files.HasFolder(folder)) {
      throw Error(Code::kInvalid,
                  fmt::format("the repository has no folder '{}'", repository.folder));
    }
    copy.Add(files, folder);
  }

  bool AddIfArchive(const TreeEntry& file) {
    const std::optional<FileTree> content = UnpackIfTar(file, scratch);
    if (!content) return false;
    recipe += Encode(file.stamp.inode, file.stamp.changed);
    copy.AddArchive(*content);
    return true;
  }
};

}  // namespace

void InstructionExecutor::Run(const SourceFinder& find_source, CacheMounts& caches) {
  const Image& image = stage_.built.image;
  const DockerfileRunOptions options =
      ParseRunOptions(instruction_, stage_.workdir(), stage_.expander());
  const Command command = CommandToRun();
  BuildStep step{.title = source_.parsed.Where(instruction_),
                 .runtime = Runtime{.workdir = stage_.workdir(),
                                    .user = image.runtime.user.value_or("root"),
                                    .env = stage_.variables()},
                 .network = options.has_network ? StepNetwork::kPublic : StepNetwork::kNone,
                 .commands = {{command, DisplayText()}},
                 .timeout = source_.timeout};
  RunMounts mounts(session_, source_, caches, step);
  mounts.AddAll(options.mounts, image, find_source);
  const Digest key = BuildCacheKey(
      "dockerfile run", Architecture(), image.digests(), step.runtime.workdir, step.runtime.user,
      step.runtime.env, command.argv, command.input, !options.has_network, mounts.key_parts());

  // The step runs once if any of its layers is not cached.
  std::vector<Digest> made;
  const auto layer_number = [&](size_t number, const Digest& layer_key) {
    return session_.cache().Get(layer_key, [&](const Holder& holder) {
      if (!made.empty()) return made.at(number);
      if (std::ranges::any_of(options.mounts, &RunMount::has_size_limit)) {
        session_.ReportProgress(
            fmt::format("note: {}: the size of a tmpfs mount is not enforced", step.title));
      }
      made = session_.RunWithExtraLayers(step, image, holder);
      return made.at(number);
    });
  };
  const BuiltLayer layer = layer_number(0, key);
  mounts.SaveCaches(key, [&](size_t cache) {
    const Digest cache_key =
        BuildCacheKey("dockerfile cache mount", key, step.extra_layers.at(cache));
    return layer_number(cache + 1, cache_key).digest;
  });
  AppendLayer(layer);
}

Command InstructionExecutor::CommandToRun() const {
  if (auto list = instruction_.AsList(); list && !list->empty()) return {.argv = std::move(*list)};
  std::string script = instruction_.arguments;
  const std::vector<Heredoc>& heredocs = instruction_.heredocs;
  if (heredocs.size() == 1 && script == heredocs[0].marker) {
    script = heredocs[0].body;
    if (script.starts_with("#!")) return {.argv = {"/bin/sh", "-c", kRunScript}, .input = script};
  } else {
    for (const Heredoc& heredoc : heredocs) {
      script += fmt::format("\n{}{}", heredoc.body, heredoc.name);
    }
  }
  Command command{.argv = stage_.shell};
  command.argv.push_back(script);
  return command;
}

void InstructionExecutor::Copy(const SourceFinder& find_source) {
  const DockerfileCopyOptions options =
      ParseCopyOptions(instruction_, stage_.escape, stage_.workdir(), stage_.expander());
  const SourceFiles source = find_source(instruction_.Flag("from"));
  CopyLayerBuilder copy(ImageFiles(), options);
  const ScratchFolder scratch = session_.store().layers().Scratch();
  CopyInputAdder adder{.session = session_,
                       .stage = stage_,
                       .options = options,
                       .source = source,
                       .copy = copy,
                       .where = source_.parsed.Where(instruction_),
                       .scratch = scratch.path()};
  for (const CopyInput& input : options.inputs) std::visit(adder, input);
  AppendTree(adder.recipe, copy.Finish());
}

void InstructionExecutor::CreateWorkdir() {
  const LayerStack image = ImageFiles();
  const std::string real = image.Resolve(stage_.workdir());
  if (real == "/" || image.Find(real) != nullptr) return;
  const FileOwner owner = FileOwner::Of(stage_.built.image.runtime.user.value_or("0"), image);
  AppendTree("dockerfile workdir",
             FoldersAlongPath(real, image, {.uid = owner.uid, .gid = owner.gid}));
}

std::string InstructionExecutor::DisplayText() const {
  return fmt::format("{} {:.60}", instruction_.keyword,
                     fmt::format("{}", fmt::join(Words(instruction_.arguments), " ")));
}

LayerStack InstructionExecutor::ImageFiles() {
  return LoadSourceFiles(session_, stage_.built.image.digests()).files;
}

void InstructionExecutor::AppendTree(const std::string& recipe, const FileTree& tree) {
  AppendLayer(
      session_.cache().GetForFiles(recipe, tree, [&](const Path& /*scratch*/) { return tree; }));
}

void InstructionExecutor::AppendLayer(const BuiltLayer& layer) {
  LayerStore& layers = session_.store().layers();
  if (layers.Size(layer.digest) <= KiB(4) && layers.Read(layer.digest).empty()) return;
  session_.AppendLayer(stage_.built, DisplayText(), LayerKind::kBase, layer);
}

}  // namespace dsec::envspec::dockerfile
