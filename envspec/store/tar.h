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

// A tree has no entry for its root, so such a layer says with a whiteout here that the root is
// opaque. overlayfs always merges roots: the layers beneath must be left out.
inline constexpr std::string_view kOpaqueRootMark = "/.wh..wh..opq";

bool IsTar(const Path& file);

}  // namespace dsec
