// Builds an image from a spec. EnvironmentResolver creates an ImageBuilder for each build.
//
// The workspace and each toolkit become one layer each, and each is built on the base alone. So one
// toolkit layer serves every workspace, and changing a toolkit rebuilds nothing else.

#pragma once

#include "envspec/spec/lock_file.h"
#include "envspec/spec/spec.h"
#include "envspec/step/build_session.h"

namespace dsec::envspec {

class ImageBuilder {
 public:
  explicit ImageBuilder(BuildSession& session, SpecLockFile lock_file = {{}, LockFileMode::kFollow})
      : session_(session),
        store_(session.store()),
        cache_(session.cache()),
        lock_file_(std::move(lock_file)) {}

  // Stores the image, under the spec's name if the spec has a name.
  BuiltImage Build(const EnvironmentSpec& spec);
  // Builds one layer to go on top of `base`. `section.dest` must be set.
  BuiltLayer BuildSection(const LayerSpec& section, const Image& base);

 private:
  BuiltImage Assemble(const EnvironmentSpec& spec);
  BuiltImage BuildBase(const DebianSource& source);
  BuiltImage BuildBase(const TarFileBase& source);
  BuiltImage BuildBase(const FolderBase& source);
  BuiltImage BuildBase(const ParentSpecBase& source);
  BuiltImage BuildBase(const OciImageSource& written);
  BuiltImage BuildBase(const DockerfileSource& source);
  BuiltImage BuildBase(const DiskImageBase& source);
  BuiltImage BuildDebianFromOfficialImage(const DebianSource& source);
  void AppendPackages(BuiltImage& built, const std::vector<std::string>& names);
  BuiltImage SingleLayerImage(std::string name, const BuiltLayer& layer);
  BuiltLayer BuildFiles(const LayerSpec& section, const Image& base);
  BuiltLayer Kernel(const KernelSource& source);
  GitSource Pinned(GitSource source);

  BuildSession& session_;
  ImageStore& store_;
  LayerCache& cache_;
  SpecLockFile lock_file_;
  int mirrored_specs_ = 0;     // The nesting depth of specs that [mirrors] led to.
  std::string debian_mirror_;  // The base's mirror, from which later steps install packages.
};

}  // namespace dsec::envspec
