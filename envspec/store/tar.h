#pragma once

#include "envspec/store/tree.h"

namespace dsec {

// A tar archive, compressed or not, as a tree whose content is gathered in the new file `spool`.
// Nothing is unpacked, so it needs no root and no name in it can touch the host. Blocks.
// A folder that is only implied by what lies in it gets `time_of_implied`.
Tree ReadTar(const Path& archive, const Path& spool, Duration time_of_implied = {});

// The same for a layer of an OCI image, where names that start with ".wh." delete. Its implied
// folders have this time, which says to keep the owner and mode that they have beneath.
inline constexpr Duration kTimeOfImpliedFolder = 1ns;
Tree ReadOciLayer(const Path& archive, const Path& spool);

bool IsTar(const Path& file);

}  // namespace dsec
