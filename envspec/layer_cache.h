// Builds each layer once. A key is the digest of all that a layer depends on.

#pragma once

#include <functional>
#include <string>

#include "envspec/store/lease.h"
#include "envspec/store/store.h"

namespace dsec {

struct CachedLayer {
  Digest digest;
  bool cached = true;  // Whether the store had it already.
};

// Every layer that it gives is held for as long as it lives.
class LayerCache {
 public:
  explicit LayerCache(Store& store) : store_(store), lease_(store.layers()) {}

  [[nodiscard]] const Holder& holder() const { return lease_.holder(); }
  std::optional<Digest> Find(const Digest& key);

  // `make` returns a layer that it has published for the holder that it is given.
  CachedLayer Get(const Digest& key, const std::function<Digest(const Holder&)>& make);

  // For a layer made of the host's files. While `inputs` look untouched they are not even read.
  // Once touched they are hashed, and only other content builds the layer again.
  CachedLayer GetForFiles(const std::string& recipe, const Tree& inputs,
                          const std::function<Tree(const Path& scratch)>& make);

  // For a layer whose tree `make` gathers in a scratch folder.
  CachedLayer GetForTree(const Digest& key, const std::function<Tree(const Path& scratch)>& make);

 private:
  Store& store_;
  Lease lease_;
};

}  // namespace dsec
