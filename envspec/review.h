#pragma once

#include "envspec/store/layer_store.h"
#include "sdk/review.h"

namespace dsec {

// What the changes of the snapshot do to the layers `image` and its baseline. Blocks. Throws
// kTooLarge if they are too many to list.
Review ReviewSnapshot(LayerStore& layers, const std::vector<Digest>& image,
                      const ReviewRequest& request, const std::string& workdir);

}  // namespace dsec
