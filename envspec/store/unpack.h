#pragma once

#include "envspec/store/tree.h"

namespace dsec {

// Writes `tree` into the empty `folder` as a lower layer for an overlay with `userxattr`. The owner
// 0 becomes `first_id`, and so do all from `ids` on. Blocks.
void UnpackTree(const Tree& tree, const Path& folder, uint32_t first_id, uint32_t ids);

}  // namespace dsec
