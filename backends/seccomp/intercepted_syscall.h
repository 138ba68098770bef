// A system call that a seccomp filter has passed to the node (a user notification). The calling
// thread is blocked until SyscallSupervisor or an FnCall pool answers it.

#pragma once

#include <linux/seccomp.h>

#include <optional>

#include "base/fiber/stream.h"

namespace dsec::backend {

struct InterceptedSyscall : seccomp_notif {
  int listener = -1;

  // Waits for the next system call. Returns nothing once no process uses the filter any more.
  static std::optional<InterceptedSyscall> Await(Stream& listener);

  // Finish makes the system call fail with the errno `cause`, or succeed if that is 0.
  // ContinueInKernel lets it run. Neither has an effect if the caller has been killed.
  void Finish(int cause) const;
  void ContinueInKernel() const;

  // Makes the caller's file descriptor `number` a copy of `fd`. Blocks until the caller gets a
  // core.
  [[nodiscard]] bool ReplaceFd(uint32_t number, const Fd& fd) const;

  // Whether the caller is still blocked. While it is, its PID cannot have been reused.
  [[nodiscard]] bool IsWaiting() const;
};

}  // namespace dsec::backend
