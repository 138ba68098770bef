#include "envspec/store/annex_grants.h"

#include "envspec/layer/layer_format.h"

namespace dsec::envspec {
namespace {

std::string PathOfGrant(const Digest& layer, const std::string& key) {
  return PathOfLayerFile(layer, ("for-" + (key.empty() ? kRootGrantKey : key)).c_str());
}

}  // namespace

bool HasLayer(SharedStore& store, const Digest& layer) {
  return store.Has(PathOfLayerFile(layer, kLayerIndex));
}

void GrantInAnnex(SharedStore& annex, const Digest& layer, const std::string& key) {
  annex.PutText(PathOfGrant(layer, key), "\n");
}

bool IsGrantedInAnnex(SharedStore& annex, const Digest& layer, const std::string& key) {
  return annex.Get(PathOfGrant(layer, key)) && HasLayer(annex, layer);
}

void RemoveFromAnnex(SharedStore& annex, const Digest& layer, std::vector<std::string> keys) {
  annex.Remove(PathOfLayerFile(layer, kLayerIndex));  // First, so that the layer counts as absent.
  keys.emplace_back(kRootGrantKey);
  for (const std::string& key : keys) annex.Remove(PathOfGrant(layer, key));
  for (const char* file : {kLayerCompressedErofs, kLayerErofs}) {
    annex.Remove(PathOfLayerFile(layer, file));
  }
}

}  // namespace dsec::envspec
