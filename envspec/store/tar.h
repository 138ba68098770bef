#pragma once

#include "envspec/store/tree.h"

namespace dsec {

// A tar archive, compressed or not, as a tree whose content is gathered in the new file `spool`.
// Nothing is unpacked, so it needs no root and no name in it can touch the host. Blocks.
Tree ReadTar(const Path& archive, const Path& spool);

}  // namespace dsec
