// The guest is the program inside each sandbox that runs commands and transfers files for the node.
// This is its entry point, which the container, FnCall and VM backends call once the sandbox is set
// up.

#pragma once

#include "backends/guest/in_sandbox/warm_python.h"
#include "backends/guest/in_vm/vm_request_handler.h"
#include "backends/guest/in_vm/vm_shared_isolation.h"
#include "base/os/fd.h"

namespace dsec::guest {

// Optional features, which only some backends provide.
struct OptionalGuestComponents {
  const WarmPython* python = nullptr;
  VmRequestHandler* machine = nullptr;
  VmSharedIsolation* second_guest = nullptr;
};

// Serves the node's requests (protocol.h) until the channel closes, and then exits, which ends the
// sandbox. The guest needs nothing from the image. File descriptors 0 to 2 must be /dev/null. The
// caller must be PID 1 or a child subreaper.
[[noreturn]] void RunGuest(Fd channel, OptionalGuestComponents features = {});

}  // namespace dsec::guest
