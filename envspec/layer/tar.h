// Reads tar archives and OCI layers into FileTrees, for builds and imports.

#pragma once

#include "envspec/layer/file_tree.h"

namespace dsec::envspec {

// Reads a tar archive, compressed or not, and stores the files' content in the new file `spool`.
// Nothing is extracted, so this needs no root and no name in the archive can affect the host.
// Blocks. A folder that has no entry of its own in the archive gets `time_of_implied`.
FileTree ReadTar(const Path& archive, const Path& spool, Duration time_of_implied = {});

// ReadOciLayer does the same for a layer of an OCI image, where names that start with ".wh." are
// whiteouts. Its implied folders get this time, which tells the importer to keep the owner and mode
// that they have in the lower layers.
inline constexpr Duration kTimeOfImpliedFolder = 1ns;
FileTree ReadOciLayer(const Path& archive, const Path& spool);

// A FileTree has no entry for its root, so a whiteout at this path marks an OCI layer's root as
// opaque. overlayfs always merges roots, so the importer must leave out the lower layers.
inline constexpr std::string_view kOpaqueRootMark = "/.wh..wh..opq";

bool IsTar(const Path& file);

// Copies some files out of an archive, each to the new file that its name is mapped to. A link to
// another file of the archive is followed. Throws kInvalid if a name is missing. Blocks.
void ExtractTarMembers(const Path& archive, const std::map<std::string, Path>& members);

}  // namespace dsec::envspec
