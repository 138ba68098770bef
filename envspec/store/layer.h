// A layer on disk: a folder with an EROFS file (erofs.h) and its index.
//
// The index is the line "dsec layer 1", then in the encoding of base/wire.h: the sizes of the EROFS
// file and of its metadata, the digest of each 256 KiB chunk of it, and every entry with its owner,
// xattrs and offset. So a layer can be compared, merged, unpacked or checked piece by piece without
// being mounted. A layer's digest is that of its index, and thereby covers every byte of both.

#pragma once

#include "base/digest.h"
#include "envspec/store/tree.h"

namespace dsec {

inline constexpr const char* kLayerErofs = "erofs";
inline constexpr const char* kLayerIndex = "index";

// All of these block.
Digest WriteLayer(const Tree& tree, const Path& folder);
// Checks the index against `digest`.
Tree ReadLayer(const Path& folder, const Digest& digest);
// Checks every byte.
void VerifyLayer(const Path& folder, const Digest& digest);

}  // namespace dsec
