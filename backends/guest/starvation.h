// A best-effort sandbox runs only when a core is free, so a timeout by the wall clock would score
// the host's load. This measures the time that others took from it, for its clock to skip.

#pragma once

#include <sys/types.h>

#include <map>

#include "base/units.h"

namespace dsec::guest {

// Seen at one moment, in total so far.
struct CpuReading {
  struct Thread {
    Duration ran{};
    Duration waited{};  // Without a wait that still goes on.
    bool is_runnable = false;
  };

  Duration used{};  // By all processes, the reaped ones too, in coarse ticks.
  std::map<pid_t, Thread> threads;
};

// Of all processes in /proc but the caller.
CpuReading ReadCpu();

// For how much of `elapsed` the sandbox wanted a core and got less than its `share` of one. Threads
// that only wait for each other, or for the sandbox's own quota, add nothing.
Duration TimeStolen(const CpuReading& before, const CpuReading& after, Duration elapsed,
                    double share);

class StarvationMeter {
 public:
  explicit StarvationMeter(double share) : share_(share) {}

  // Forgets the past, and allows kLongestStarvation anew.
  void Restart(Deadline now);
  // The time stolen since the last call. The caller's clock is to skip it.
  Duration Take(Deadline now);

  [[nodiscard]] Deadline last() const { return last_; }

 private:
  double share_;
  Deadline last_;
  CpuReading reading_;
  Duration allowance_{};
};

}  // namespace dsec::guest
