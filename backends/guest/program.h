#pragma once

#include <string_view>

namespace dsec::guest {

// The static executable dsec-guest. It travels inside dsec, so the two cannot differ in version.
std::string_view Program();

}  // namespace dsec::guest
