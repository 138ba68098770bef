#pragma once

#include "backends/guest/warm_python.h"
#include "base/fd.h"

namespace dsec::guest {

// Serves the node's requests (protocol.h) as PID 1 until the channel closes, and then exits,
// which ends the sandbox. It needs nothing from the image. Descriptors 0 to 2 are /dev/null.
[[noreturn]] void RunGuest(Fd channel, const WarmPython* python = nullptr);

}  // namespace dsec::guest
