#pragma once

#include <vector>

#include "backends/guest/machine_protocol.h"
#include "base/fd.h"

namespace dsec::guest {

// What is in an overlay's `upper` folder, parents first. The node knows nothing of a full VM's
// `disk`, so each file of that which an opaque folder hides is listed as a whiteout.
std::vector<UpperEntry> ListUpper(const Fd& upper, const Fd& disk);

}  // namespace dsec::guest
