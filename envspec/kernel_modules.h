// The modules of a kernel's layers (machine_layers.h). All of it blocks.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "envspec/store/stack.h"

namespace dsec {

struct KernelModule {
  std::string name;
  std::string content;  // Uncompressed.
};

// The modules with these names and all that they need, in an order in which they can be loaded.
// A name that the kernel has no file for is passed over, as it may be built in.
std::vector<KernelModule> ReadModules(const Stack& kernel, std::span<const char* const> names);

}  // namespace dsec
