// The wrappings that kernels and their modules come in. All of it blocks.

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "envspec/store/tree.h"

namespace dsec {

// `bytes` without their compression, if they have one. Empty if that is damaged.
std::optional<std::string> Decompress(std::string_view bytes);

// The ELF file within a bzImage, which boots without first unpacking itself. An ELF file, and a
// bzImage whose compression is unknown, stay as they are. Throws kInvalid for anything else.
std::string UncompressedKernel(std::string image);

bool IsDebianPackage(const Path& file);
// The files that a .deb installs. Their content lives in `scratch`.
Tree ReadDebianPackage(const Path& file, const Path& scratch);

}  // namespace dsec
