// The program that a pool's warm Python runs, which is built into dsec.

#pragma once

#include <map>
#include <string>

namespace dsec::backend {

// The files of python/, by their names.
const std::map<std::string, std::string>& InterpreterSources();

}  // namespace dsec::backend
