#pragma once

#include "backends/guest/machine/machine.h"
#include "backends/guest/warm_python.h"
#include "base/fd.h"

namespace dsec::guest {

// What only some backends have.
struct Surroundings {
  const WarmPython* python = nullptr;
  Machine* machine = nullptr;
};

// Serves the node's requests (protocol.h) until the channel closes, and then exits, which ends the
// sandbox. It needs nothing from the image. Descriptors 0 to 2 are /dev/null. The caller is PID 1,
// or in a machine the subreaper of all that it starts.
[[noreturn]] void RunGuest(Fd channel, Surroundings surroundings = {});

}  // namespace dsec::guest
