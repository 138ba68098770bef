// The names of images, and the rules for them that the local store, the shared store and a
// gateway's projects have in common. Giving an image a name also makes it that name's "latest".

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/codec/digest.h"
#include "sdk/api/image.h"

namespace dsec::envspec {

struct ImageName {
  std::string name;
  std::string version;  // Empty for none.

  // "name" or "name:version".
  static ImageName Parse(std::string_view text);
  // Throws unless `part` can be a name or a version.
  static void Validate(std::string_view part);
  [[nodiscard]] std::string Text() const { return version.empty() ? name : name + ":" + version; }
  // The store's files that record this name. Lookups read the first.
  [[nodiscard]] std::vector<std::string> Paths() const;
};

struct NamedImage {
  ImageName name;
  Digest digest;
  double named = 0;  // Seconds since 1970, or 0 if that is not known.
};

// A row of `dsec images`.
struct ListedImage {
  NamedImage named;
  Bytes size;
  std::vector<ImageLayer> layers;

  static ListedImage Of(NamedImage named, const Image& image);

  static void Fields(auto& self, auto&& field) {
    field("name", self.named.name.name);
    field("version", self.named.name.version);
    field("digest", self.named.digest);
    field("created", self.named.named);
    field("size", self.size);
    field("layers", self.layers);
  }
};

// In both functions, `stored` has an entry for each stored version, "latest" included.

// Sorts the names. "latest" is listed without a version, and only if no version is the same image.
std::vector<NamedImage> ArrangeForListing(std::vector<NamedImage> stored);
// The entries that go when `name` is removed: all its versions if it has none, and otherwise that
// version, and "latest" if it is the same image. Throws kNotFound if there are none.
std::vector<NamedImage> EntriesToRemove(std::vector<NamedImage> stored, const ImageName& name);

}  // namespace dsec::envspec
