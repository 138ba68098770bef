#pragma once

#include <string>
#include <vector>

#include "base/file.h"

namespace dsec::backend {

// A cpio archive with the guest as /init, and `modules` in /modules under names that sort in order.
std::string MakeInitramfs(const std::vector<Path>& modules);

}  // namespace dsec::backend
