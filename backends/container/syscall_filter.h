#pragma once

#include <optional>
#include <string>

#include "backends/container/spawn_plan.h"
#include "sdk/incident.h"

struct seccomp_data;  // NOLINT(readability-identifier-naming): the kernel's name.

namespace dsec::backend {

enum class Confined : uint8_t {
  kContainer,
  // In these two, sockets other than Unix ones are handed over as well.
  kSlot,         // With the pass, it can make a call's namespaces and mounts.
  kInterpreter,  // With the pass, it can enter them.
};

// The seccomp program of every container, as BPF. It keeps from the kernel the parts that workloads
// do not need and attacks do, on every syscall ABI of this machine. Those calls, and each connect,
// wait for the node's answer (supervisor.h), and fail if the node is gone.
std::string CompileSyscallFilter(Confined confined, Pass pass = 0);

// For QEMU, which maps a machine's memory from a file that its clones share. It insists on opening
// that for writing, and on punching a hole in it for each page that its guest gives back. Here an
// open with O_RDWR alone "returns" descriptor 0, which QEMU can neither punch nor close. So QEMU
// can be given the file read-only, and goes on to free its own copy of the page.
std::string CompileMemoryFileFilter();

struct Refusal {
  std::optional<Incident> incident;
  int cause = 0;  // The errno for the caller.
};

// Of a call that the filter has handed over.
std::string NameOfCall(const seccomp_data& call);
// Empty for a connect, and for opening a socket that is allowed.
std::optional<Refusal> RefusalOf(const seccomp_data& call);

}  // namespace dsec::backend
