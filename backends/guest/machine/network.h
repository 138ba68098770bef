#pragma once

#include <cstdint>

#include "base/fd.h"

namespace dsec::guest {

// Brings up the loopback interface and the one that leads to QEMU.
void ConfigureNetwork();

// Carries connections to 127.0.0.1:`port` on to the gateway, until the listener that it returns is
// shut down. The processes that do so are no descendants of the caller.
Fd ForwardPort(uint16_t port);

}  // namespace dsec::guest
