// What this kernel's seccomp can do. The spawner loads each filter accordingly, and
// SyscallSupervisor makes up for what is missing.

#pragma once

#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace dsec::backend {

// The flags for a filter that passes system calls to the node. Since Linux 5.19 they include
// WAIT_KILLABLE_RECV, which keeps a signal from interrupting a call that the node has received.
inline unsigned SeccompListenerFlags() {
  constexpr unsigned kAll =
      SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
  // The kernel checks the flags before it reads the filter, so EFAULT means that it knows them.
  static const bool kKnowsAll =
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kAll, nullptr) != 0 && errno == EFAULT;
  return kKnowsAll ? kAll : SECCOMP_FILTER_FLAG_NEW_LISTENER;
}

inline bool CanSignalsInterruptReceivedSyscalls() {
  return (SeccompListenerFlags() & SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) == 0;
}

}  // namespace dsec::backend
