// Spec to image.
//
// The workspace and each toolkit become one layer, built on the base alone and apart from each
// other. So one toolkit serves every workspace, and a change to it builds nothing else.

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "envspec/layer_cache.h"
#include "envspec/spec.h"
#include "sdk/client.h"

namespace dsec {

struct BuiltImage {
  ImageName name;
  Digest digest;
  Image image;
  std::vector<bool> cached;  // For each layer.
  std::vector<std::string> warnings;
};

class Builder {
 public:
  // Told of each piece of real work as it starts.
  using Progress = std::function<void(const std::string&)>;

  // `client` is used only for commands. Its node must share `store`.
  Builder(Store& store, const Client& client, Progress progress)
      : store_(store), cache_(store), client_(client), progress_(std::move(progress)) {}

  BuiltImage Build(const Spec& spec);
  // One layer for use on top of `base`.
  CachedLayer BuildSection(const Section& section, const Image& base);

 private:
  BuiltImage Assemble(const Spec& spec);
  BuiltImage BuildBase(const DebianSource& source);
  BuiltImage BuildBase(const TarSource& source);
  BuiltImage BuildBase(const FolderSource& source);
  BuiltImage BuildBase(const SpecSource& source);
  CachedLayer BuildFiles(const Section& section, const Image& base);
  Digest RunCommands(const Section& section, const Image& base, const Snapshot& files,
                     const Holder& holder);
  BuiltImage With(BuiltImage built, std::string name, LayerKind kind, const CachedLayer& layer);

  Store& store_;
  LayerCache cache_;
  const Client& client_;
  Progress progress_;
};

}  // namespace dsec
