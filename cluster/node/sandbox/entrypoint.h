// Starts an image's entry point in a sandbox, and waits until it has settled. HostedSandbox uses
// it.

#pragma once

#include "cluster/node/sandbox/sandbox_access_controller.h"
#include "sdk/api/services.h"

namespace dsec::cluster {

// `image` must have the image's own runtime, without the sandbox's overrides.
EntrypointStarted StartEntrypoint(SandboxAccessController& handle, const Image& image,
                                  const EntrypointRequest& request);

}  // namespace dsec::cluster
