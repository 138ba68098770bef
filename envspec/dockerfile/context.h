#pragma once

#include "envspec/store/tree.h"

namespace dsec::dockerfile {

// The files of `folder` that its .dockerignore, or the one named after `dockerfile`, leaves.
// Blocks.
Tree ReadContext(const Path& folder, const Path& dockerfile);

}  // namespace dsec::dockerfile
