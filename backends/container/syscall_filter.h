#pragma once

#include <string>

namespace dsec::backend {

// The seccomp program of every container, as BPF. It refuses the parts of the kernel that
// workloads do not need and attacks do, on every syscall ABI of this machine.
std::string CompileSyscallFilter();

}  // namespace dsec::backend
