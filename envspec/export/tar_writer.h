// Writes tar archives: the layers of an exported OCI image, and the archive of a whole image.

#pragma once

#include <functional>
#include <string_view>

#include "envspec/layer/file_tree.h"

namespace dsec::envspec {

// Passes `tree` to `sink` as an archive, in which whiteouts and opaque folders have OCI's ".wh."
// names. Throws kInvalid if a file of the tree has such a name itself. Blocks.
void WriteTar(const FileTree& tree, const std::function<void(std::string_view)>& sink);

}  // namespace dsec::envspec
