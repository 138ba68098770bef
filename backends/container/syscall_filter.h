#pragma once

#include <optional>
#include <string>

#include "sdk/incident.h"

struct seccomp_data;  // NOLINT(readability-identifier-naming): the kernel's name.

namespace dsec::backend {

// The seccomp program of every container, as BPF. It keeps from the kernel the parts that workloads
// do not need and attacks do, on every syscall ABI of this machine. Those calls, and each connect,
// wait for the node's answer (supervisor.h), and fail if the node is gone.
std::string CompileSyscallFilter();

struct Refusal {
  Incident incident;
  int cause = 0;  // The errno for the caller.
};

// For a call that the filter has handed over. Empty only for a connect.
std::optional<Refusal> RefusalOf(const seccomp_data& call);

}  // namespace dsec::backend
