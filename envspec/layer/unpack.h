// Extracts a layer into a folder, for a node that cannot mount EROFS, as without root.

#pragma once

#include "envspec/layer/file_tree.h"

namespace dsec::envspec {

// Writes `tree` into the empty `folder` as a lower layer for an overlay, which knows an opaque
// folder by the attribute `opaque_mark`. Owner N becomes `first_id` + N, or nobody if N is `ids` or
// more. Blocks.
void UnpackTree(const FileTree& tree, const Path& folder, uint32_t first_id, uint32_t ids,
                const char* opaque_mark);

// The user or group id, and the extended attributes, that UnpackTree gives a file.
uint32_t UnpackedOwner(uint32_t owner, uint32_t first_id, uint32_t ids);
std::map<std::string, std::string> UnpackedXattrs(const TreeEntry& entry, uint32_t first_id,
                                                  const char* opaque_mark);

}  // namespace dsec::envspec
