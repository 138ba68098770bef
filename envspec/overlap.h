#pragma once

#include <span>
#include <string>
#include <vector>

#include "envspec/store/layer_store.h"
#include "sdk/image.h"

namespace dsec {

// A warning for each pair of `layers`, which were built apart, of which the later covers files of
// the earlier.
std::vector<std::string> FindOverlaps(std::span<const ImageLayer> layers, const LayerStore& store);

}  // namespace dsec
