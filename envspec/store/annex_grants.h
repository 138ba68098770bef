// Records in a cluster's annex (remote/shared_store.h) which projects may use a layer there, as a
// file layers/DIGEST/for-KEY. Any gateway can then authorize the layer while the first is away.
// Nodes and gateways write grants, and the first gateway removes them with the layer. Every
// function blocks.

#pragma once

#include "envspec/remote/shared_store.h"

namespace dsec::envspec {

// Stands in for the root project's key, which is empty.
inline constexpr const char* kRootGrantKey = "root";

bool HasLayer(SharedStore& store, const Digest& layer);
void GrantInAnnex(SharedStore& annex, const Digest& layer, const std::string& key);
// False also if the annex lacks the layer.
bool IsGrantedInAnnex(SharedStore& annex, const Digest& layer, const std::string& key);
// Removes the layer's files, and the grants to the root project and to `keys`.
void RemoveFromAnnex(SharedStore& annex, const Digest& layer, std::vector<std::string> keys);

}  // namespace dsec::envspec
