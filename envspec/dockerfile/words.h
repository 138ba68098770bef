// The quotes and variables of a Dockerfile's arguments. All of it throws kInvalid.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sdk/runtime.h"

namespace dsec::dockerfile {

// Split at blanks outside quotes and braces, and otherwise as written.
std::vector<std::string> RawWords(std::string_view text, char escape);

// Without its quotes, and with $NAME, ${NAME}, ${NAME:-WORD} and the like filled in.
std::string ExpandWord(std::string_view word, const Variables& variables, char escape);

// The same for a here-document, in which quotes are text.
std::string ExpandText(std::string_view text, const Variables& variables);

}  // namespace dsec::dockerfile
