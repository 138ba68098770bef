// What runs inside sandboxes. It travels inside dsec, so the two cannot differ in version.

#pragma once

#include <string_view>

namespace dsec::guest {

// The static executable dsec-guest.
std::string_view Program();
// fncall/interpreter.py.
std::string_view InterpreterScript();

}  // namespace dsec::guest
