#include "backends/timing/time_limit.h"

#include <algorithm>

namespace dsec::backend {
namespace {

// A sampling interval is 1/20 of the time so far, which bounds the error of one wrong sample.
constexpr int kIntervalsPerAge = 20;
constexpr Duration kLongestSampleInterval = 1s;
// Reading a thread takes some 25 microseconds, so sampling takes at most 5% of a core.
constexpr Duration kIntervalPerThread = 500us;
// A timer and a worker thread are this late on a healthy host, too.
constexpr Duration kOrdinaryDelay = 10ms;

// The longest wait for cores that may go uncounted against `limit`.
Duration LongestWaitForCores(Duration limit, const CpuSamplingConfig& monitor) {
  constexpr int kMaxOverloadFactor = 20;
  return (kMaxOverloadFactor * limit) + (monitor.is_best_effort ? 60min : 1min);
}

}  // namespace

TimeLimit::TimeLimit(const PausableClock& clock, const CpuSamplingConfig& monitor, Duration limit,
                     Duration resolution)
    : clock_(clock),
      monitor_(monitor),
      limit_(limit),
      resolution_(resolution),
      account_(monitor.cpus, LongestWaitForCores(limit, monitor)),
      started_(clock.Now()),
      last_sample_(started_),
      next_sample_(started_ + std::min(limit, resolution)) {}

bool TimeLimit::Await(FiberCondition& changed, const std::function<bool()>& holds) {
  while (!holds()) {
    // A suspended sandbox could not be told that its time is up.
    const bool stopped = clock_.stopped();
    if (is_reached_ && !stopped) return false;
    if (!changed.Await([&] { return holds() || clock_.stopped() != stopped; }, next_update())) {
      Update();
    }
  }
  return true;
}

void TimeLimit::Update() {
  const auto lock = sampling_.Take();
  if (is_reached_ || clock_.Now() < next_sample_) return;
  RunnableTimeCounter::Interval interval;
  // A sample fails if the sandbox has ended meanwhile.
  std::function<CpuSample()> take_sample;
  if (monitor_.prepare_sample) Succeeds([&] { take_sample = monitor_.prepare_sample(); });
  // A sandbox can slow down the sampling itself, so that time does not count as the node's delay.
  const Duration sampling_time = Offload([&] {
    const Deadline begun = Clock::now();
    if (take_sample) Succeeds([&] { interval.sample = take_sample(); });
    return Clock::now() - begun;
  });
  const Deadline now = clock_.Now();
  interval.length = now - std::exchange(last_sample_, now);
  interval.node_delay = std::max<Duration>(now - next_sample_ - sampling_time - kOrdinaryDelay, 0s);
  account_.Add(interval);
  is_reached_ = counted() >= limit_;
  ScheduleSample(interval.sample.value_or(CpuSample()).threads);
}

void TimeLimit::ScheduleSample(int threads) {
  const Duration by_age =
      std::min((last_sample_ - started_) / kIntervalsPerAge, kLongestSampleInterval);
  const Duration interval = std::max({resolution_, by_age, threads * kIntervalPerThread});
  next_sample_ = last_sample_ + std::min(interval, std::max(limit_ - counted(), resolution_));
}

}  // namespace dsec::backend
