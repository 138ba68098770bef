// What a container gets from kLinkPipesIoctl (sdk/api/sandbox_lifecycle.h). The node's SandboxLink
// makes the pipes, and SyscallSupervisor puts them into the calling process.

#pragma once

#include <cerrno>

#include "base/os/fd.h"

namespace dsec::backend {

// Unlike a socket, a pipe belongs to no network namespace, and cannot carry file descriptors.
struct LinkPipes {
  Fd input;
  Fd output;
  int failure = ENOTTY;  // The errno for the caller, if there are no pipes.
};

}  // namespace dsec::backend
