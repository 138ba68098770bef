#include "envspec/store/transfer.h"

#include <fcntl.h>

#include <fmt/format.h>

#include "base/json.h"
#include "envspec/store/layer.h"
#include "envspec/store/lease.h"

namespace dsec {

Transferred Push(Store& store, const Digest& image, const std::optional<ImageName>& name) {
  SharedStore& shared = store.Shared();
  if (!shared.Get("format")) shared.Put("format", Open(store.root() / "format", O_RDONLY));
  Transferred pushed{.name = name ? name->Text() : "", .digest = image};
  const Lease lease(store.layers());
  for (const Digest& layer : store.Hold(image, lease.holder()).digests()) {
    const std::string folder = "layers/" + HexOf(layer) + "/";
    if (shared.Get(folder + kLayerIndex, ByteRange{0, 1})) continue;
    store.layers().Complete(layer);
    store.layers().Verify(layer);
    for (const char* file : {kLayerErofs, kLayerIndex}) {
      shared.Put(folder + file, Open(store.root() / folder / file, O_RDONLY));
    }
    ++pushed.layers;
    pushed.size.count += store.layers().Size(layer).count;
  }
  shared.Put("images/" + HexOf(image), Open(store.root() / "images" / HexOf(image), O_RDONLY));
  if (!name) return pushed;
  for (const std::string& path : name->Paths()) shared.PutText(path, image.text + "\n");
  return pushed;
}

Transferred Pull(Store& store, const std::string& reference) {
  const bool is_digest = reference.starts_with("sha256:");
  const std::optional<Digest> image =
      is_digest ? Digest{reference} : store.ResolveShared(ImageName::Parse(reference));
  if (!image) {
    throw Error(Code::kNotFound, fmt::format("the shared store has no image '{}'", reference));
  }
  Transferred pulled{.name = is_digest ? "" : reference, .digest = *image};
  const Lease lease(store.layers());
  for (const Digest& layer : store.Hold(*image, lease.holder()).digests()) {
    if (store.layers().IsWhole(layer)) continue;
    store.layers().Complete(layer);
    ++pulled.layers;
    pulled.size.count += store.layers().Size(layer).count;
  }
  if (!is_digest) store.Name(ImageName::Parse(reference), *image);
  return pulled;
}

}  // namespace dsec
