// A time limit on something that a sandbox does. The node keeps all such limits with this class, on
// every backend. It counts only the time in which the sandbox could run (runnable_time_counter.h).

#pragma once

#include <functional>
#include <optional>

#include "backends/timing/pausable_clock.h"
#include "backends/timing/runnable_time_counter.h"
#include "base/fiber/semaphore.h"

namespace dsec::backend {

// How the node observes one sandbox's use of the CPU.
struct CpuSamplingConfig {
  // Called from a fiber, and returns the function that takes the sample on a worker thread. Without
  // it, only the node's own delays are left out of a limit.
  std::function<std::function<CpuSample()>()> prepare_sample;
  double cpus = 1;  // The cores that the sandbox would get on an idle host.
  bool is_best_effort = false;
};

class TimeLimit {
 public:
  // The limit starts now. `clock` and `monitor` outlive it. Samples are at least `resolution`
  // apart, so work that ends within that time costs no sample.
  TimeLimit(const PausableClock& clock, const CpuSamplingConfig& monitor, Duration limit,
            Duration resolution);

  // Waits until `holds` returns true, and returns false if the limit is reached first. `changed`
  // must also be notified when the clock starts again.
  bool Await(FiberCondition& changed, const std::function<bool()>& holds);

  // For other kinds of wait: call Update at `next_update`, and then ask `is_reached`.
  [[nodiscard]] Deadline next_update() const { return clock_.RealTime(next_sample_); }
  // Takes a sample if one is due.
  void Update();
  [[nodiscard]] bool is_reached() const { return is_reached_; }

  [[nodiscard]] Duration counted() const { return clock_.Now() - started_ - uncounted(); }
  [[nodiscard]] Duration uncounted() const { return account_.uncounted(); }

 private:
  void ScheduleSample(int threads);

  const PausableClock& clock_;
  const CpuSamplingConfig& monitor_;
  Duration limit_;
  Duration resolution_;
  RunnableTimeCounter account_;
  // These three are times of `clock_`.
  Deadline started_;
  Deadline last_sample_;
  Deadline next_sample_;
  bool is_reached_ = false;
  Semaphore sampling_;
};

}  // namespace dsec::backend
