#pragma once

#include "envspec/store/tree.h"

namespace dsec {

// A tar archive, compressed or not, as a tree whose content is gathered in the new file `spool`.
// Nothing is unpacked, so it needs no root and no name in it can touch the host. Blocks.
Tree ReadTar(const Path& archive, const Path& spool);

// The same for a layer of an OCI image, where names that start with ".wh." delete. A folder that is
// only implied by what lies in it has this time.
inline constexpr Duration kTimeOfImpliedFolder = 1ns;
Tree ReadOciLayer(const Path& archive, const Path& spool);

bool IsTar(const Path& file);

}  // namespace dsec
