#pragma once

#include <string>
#include <vector>

#include "sdk/screen.h"

namespace dsec::backend {

// Keys that are held together, by QEMU's names for them.
using Chord = std::vector<std::string>;

// Throws kInvalid for a character or a key that a US keyboard lacks, and kTooLarge.
std::vector<Chord> ChordsOf(const KeysRequest& request);

}  // namespace dsec::backend
