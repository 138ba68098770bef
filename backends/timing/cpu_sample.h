// Reads from /proc how much CPU time a sandbox has used, and how many of its threads are runnable.
// The backends take these samples for TimeLimit.

#pragma once

#include <sys/types.h>

#include <cstdint>

#include "base/os/fd.h"
#include "base/units.h"

namespace dsec::backend {

struct CpuSample {
  // The CPU time of all processes so far, including the children that they have reaped.
  Duration used{};
  // The threads that are running, or are waiting for a core or for the node.
  int ready_threads = 0;
  // All threads that were examined. The cost of a sample is proportional to this.
  int threads = 0;
};

// How to count a thread whose system call the node's supervisor has not answered yet. While the
// node connects to a host for the sandbox, that thread is really waiting for the network.
enum class InterceptedThreadCountsAs : uint8_t { kReady, kAsleep };

// Both add to `sample`, and block. `proc` is the root folder of a proc filesystem.
void SampleProcess(const Fd& proc, pid_t pid, InterceptedThreadCountsAs intercepted,
                   CpuSample& sample);
void SampleAllProcesses(const Fd& proc, InterceptedThreadCountsAs intercepted, CpuSample& sample);

}  // namespace dsec::backend
