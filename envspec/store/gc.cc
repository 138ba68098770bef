#include "envspec/store/gc.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "envspec/remote/chunk_cache.h"

namespace dsec::envspec {
namespace {

void SweepLeases(ImageStore& store) {
  // List the holders first. A lease's folder is created before its holds, so a listed lease that
  // has no folder is dead.
  const std::vector<std::string> leases = store.layers().ChildHolders({"leases"});
  ScratchFolder::Abandoned(store.root() / "tmp");
  for (const std::string& lease : leases) {
    if (!exists(store.root() / "tmp" / lease)) store.layers().Release({"leases/" + lease});
  }
}

std::set<Digest> LayersOfNamedImages(const ImageStore& store) {
  std::set<Digest> layers;
  for (const NamedImage& named : store.ListNames()) {
    for (Digest& layer : store.GetImage(named.digest).digests()) layers.insert(std::move(layer));
  }
  return layers;
}

}  // namespace

GcResult CollectGarbage(ImageStore& store, Bytes budget) {
  LayerStore& layers = store.layers();
  const auto total = [&] {
    Bytes sum = layers.chunks()->Shrink({UINT64_MAX});
    for (const LayerSizeAndLastUse& layer : layers.List()) sum.count += layer.size.count;
    return sum;
  };
  GcResult collection{.before = total()};
  SweepLeases(store);

  // A build holds its layers until it has named its image, and naming waits for this lock.
  const FileLock naming = store.LockNames();
  const std::set<Digest> named = LayersOfNamedImages(store);
  std::vector<LayerSizeAndLastUse> stored = layers.List();
  std::ranges::sort(stored, {}, &LayerSizeAndLastUse::used);
  Bytes used = total();
  for (const LayerSizeAndLastUse& layer : stored) {
    if (used <= budget) break;
    if (named.contains(layer.digest) || !layers.Evict(layer.digest)) continue;
    used.count -= std::min(used, layer.size).count;
    ++collection.layers;
  }
  if (const Bytes chunks = layers.chunks()->Shrink({UINT64_MAX}); used > budget) {
    layers.chunks()->Shrink({chunks.count - std::min(chunks.count, used.count - budget.count)});
  }
  store.PruneCache();
  collection.after = total();
  return collection;
}

std::vector<Digest> RemoveDamagedLayers(LayerStore& layers) {
  std::vector<Digest> damaged;
  for (const LayerSizeAndLastUse& layer : layers.List()) {
    try {
      layers.Verify(layer.digest);
    } catch (const Error& error) {
      if (error.code() != Code::kNotFound) throw;
      // If the folder is gone, the layer was not damaged but released in the meantime.
      if (exists(layers.File(layer.digest).parent_path())) damaged.push_back(layer.digest);
    }
  }
  return damaged;
}

}  // namespace dsec::envspec
