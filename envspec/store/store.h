// A folder of layers, images and what builds remember.
//
//   format              the version of this layout
//   layers/, holds/     see layer_store.h
//   images/DIGEST       an Image as JSON, under the digest of that text
//   names/NAME/VERSION  an image's digest; "latest" is the one last given that name
//   cache/KEY           the layer that a build step gave
//   git/                mirrors of remote repositories
//   tmp/                drafts, swept once their writer is gone
//
// Each file is written, synced and renamed into place, so processes can share a store at any time.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "envspec/store/layer_store.h"
#include "sdk/image.h"

namespace dsec {

struct ImageName {
  std::string name;
  std::string version;  // Empty for none.

  // "name" or "name:version".
  static ImageName Parse(std::string_view text);
  // Throws unless `part` can be a name or a version.
  static void Validate(std::string_view part);
  [[nodiscard]] std::string Text() const { return version.empty() ? name : name + ":" + version; }
};

struct NamedImage {
  ImageName name;
  Digest digest;
  double named = 0;  // Seconds since 1970.
};

class Store {
 public:
  // Creates the store if absent, and refuses one of a newer format.
  explicit Store(const Path& root);

  [[nodiscard]] const Path& root() const { return root_; }
  LayerStore& layers() { return layers_; }

  // Its layers must have been kept (LayerStore::Keep).
  Digest PutImage(const Image& image);
  [[nodiscard]] Image GetImage(const Digest& digest) const;

  void Name(const ImageName& name, const Digest& image);
  // "name", "name:version" or a digest. Throws kNotFound.
  [[nodiscard]] Digest Resolve(const std::string& reference) const;
  [[nodiscard]] std::vector<NamedImage> ListNames() const;

  // Empty if the key is new or its layer is gone.
  [[nodiscard]] std::optional<Digest> CachedLayer(const Digest& key) const;
  void CacheLayer(const Digest& key, const Digest& layer);
  // Held while the step `key` is built, so that concurrent builds do it once.
  [[nodiscard]] Lock LockKey(const Digest& key) const;

 private:
  void Replace(const Path& file, std::string_view content);

  Path root_;
  LayerStore layers_;
};

}  // namespace dsec
