#include "envspec/layer_cache.h"

#include "base/defer.h"
#include "base/fiber.h"
#include "base/wire.h"
#include "envspec/store/content_reader.h"

namespace dsec {
namespace {

Digest KeyByStamps(const std::string& recipe, const Tree& inputs) {
  Hasher key;
  key.AddField("stamps").AddField(recipe);
  for (const auto& [path, entry] : inputs) {
    key.AddField(Encode(path, entry, entry.stamp.inode, entry.stamp.changed));
  }
  return key.Finish();
}

// Times are left out, so that a fresh checkout of the same files finds the layer.
Digest KeyByContent(const std::string& recipe, const Tree& inputs) {
  Hasher key;
  key.AddField("content").AddField(recipe);
  ContentReader reader;
  for (auto [path, entry] : inputs) {
    entry.modified = {};
    key.AddField(Encode(path, entry));
    reader.Read(entry, [&](std::string_view bytes) { key.Add(bytes); });
  }
  return key.Finish();
}

}  // namespace

CachedLayer LayerCache::Get(const Digest& key, const std::function<Digest(const Holder&)>& make) {
  if (auto layer = store_.CachedLayer(key)) return {*layer};
  const Lock lock = store_.LockKey(key);
  if (auto layer = store_.CachedLayer(key)) return {*layer};
  // Named after the key, so that the next build of it releases what a killed one left.
  const Holder holder{"builds/" + HexOf(key).substr(0, 32)};
  const Defer release([&] { BestEffort([&] { store_.layers().Release(holder); }); });
  const Digest layer = make(holder);
  Offload([&] {
    store_.layers().Keep(layer);
    store_.CacheLayer(key, layer);
  });
  return {.digest = layer, .cached = false};
}

CachedLayer LayerCache::GetForTree(const Digest& key,
                                   const std::function<Tree(const Path&)>& make) {
  return Get(key, [&](const Holder& holder) {
    const ScratchFolder scratch = store_.layers().Scratch();
    const Tree tree = make(scratch.path());
    return Offload([&] { return store_.layers().Publish(tree, holder); });
  });
}

CachedLayer LayerCache::GetForFiles(const std::string& recipe, const Tree& inputs,
                                    const std::function<Tree(const Path&)>& make) {
  const Digest untouched = KeyByStamps(recipe, inputs);
  if (auto layer = store_.CachedLayer(untouched)) return {*layer};
  CachedLayer layer = GetForTree(Offload([&] { return KeyByContent(recipe, inputs); }), make);
  store_.CacheLayer(untouched, layer.digest);
  return layer;
}

}  // namespace dsec
