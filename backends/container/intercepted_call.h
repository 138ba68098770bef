// A system call that a filter has handed to the node, and that waits for its answer.

#pragma once

#include <linux/seccomp.h>

#include <optional>

#include "base/stream.h"

namespace dsec::backend {

struct InterceptedCall : seccomp_notif {
  int listener = -1;

  // The next one. Empty once the filter has no process left.
  static std::optional<InterceptedCall> Await(Stream& listener);

  // With an errno, or 0 for success. Neither does anything if the caller has been killed.
  void Finish(int cause) const;
  void LeaveToKernel() const;

  // While so, its process ids have not passed to another.
  [[nodiscard]] bool IsWaiting() const;
};

}  // namespace dsec::backend
