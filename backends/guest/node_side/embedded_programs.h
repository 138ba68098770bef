// The program that runs inside sandboxes, for the backends and `dsec guest install`. It is
// embedded in the dsec executable, so it always has the same version as the node.

#pragma once

#include <string_view>

namespace dsec::guest {

// The static executable dsec-guest.
std::string_view EmbeddedGuestBinary();

}  // namespace dsec::guest
