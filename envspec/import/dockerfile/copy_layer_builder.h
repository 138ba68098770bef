// Computes the layer of a COPY or ADD instruction from file trees, without a sandbox.
// InstructionExecutor uses it.

#pragma once

#include <optional>
#include <string>

#include "envspec/import/dockerfile/build_context.h"
#include "envspec/spec/dockerfile_copy.h"

namespace dsec::envspec::dockerfile {

struct FileOwner {
  uint32_t uid = 0;
  uint32_t gid = 0;

  // Parses "user" or "user:group", as names or ids. Looks names up in `image`. Throws kInvalid.
  static FileOwner Of(const std::string& text, const LayerStack& image);
};

class CopyLayerBuilder {
 public:
  // The names of --chown are looked up in `image`. Throws kInvalid.
  CopyLayerBuilder(const LayerStack& image, const DockerfileCopyOptions& options);

  // The paths in `source` that match `pattern`, in which `**` is the same as `*`. Throws kInvalid
  // if a pattern without wildcards matches nothing, or if a match is a symlink without a target.
  static std::vector<std::string> Match(const LayerStack& source, const std::string& pattern);

  // Copies a file, or the content of a folder. If `path` is a symlink, it is resolved in `source`.
  void Add(const LayerStack& source, const std::string& path);
  // Implements --parents: what `pattern` matches keeps its path, from the root or from a "/./".
  void AddWithParents(const LayerStack& source, const std::string& pattern);
  void AddFile(const std::string& name, TreeEntry file);
  // As in BuildKit, --chmod and --exclude do not apply to the content of an archive.
  void AddArchive(const FileTree& content);

  FileTree Finish() { return std::move(layer_); }

 private:
  // Copies the paths beneath `folder` that `wanted` matches, and the folders that lead to them.
  void AddContentOf(const LayerStack& source, const std::string& folder, const Globs& wanted);
  [[nodiscard]] TreeEntry WithNewMode(TreeEntry entry) const;
  void AddEntry(const std::string& path, TreeEntry entry);
  // Returns the destination as a key of a FileTree.
  std::string CreateDestinationFolder();
  void CreateFoldersDownTo(const std::string& folder);

  LayerStack image_;  // Empty for --link.
  std::string dest_;
  std::optional<FileOwner> owner_;
  std::optional<ChmodExpression> mode_;
  DockerIgnoreRules exclude_;
  FileTree layer_;
};

}  // namespace dsec::envspec::dockerfile
