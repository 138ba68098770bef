#include "backends/guest/node_side/command_timeouts.h"

#include <algorithm>

namespace dsec::guest {
namespace {

constexpr Duration kTimeoutResolution = 25ms;

}  // namespace

CommandTimeouts::RunningTimeout::RunningTimeout(const Timeout& started, const PausableClock& clock,
                                                const backend::CpuSamplingConfig& monitor)
    : timeout(started),
      time(clock, monitor, started.limit + kLaunchAllowance, kTimeoutResolution) {}

void CommandTimeouts::Start(const Timeout& timeout) {
  last_id_ = std::max(last_id_, timeout.id);
  const auto running = running_[timeout.id] =
      std::make_shared<RunningTimeout>(timeout, clock_, monitor_);
  timers_.Spawn([this, running] {
    if (running->time.Await(changed_, [&] { return running->is_cancelled; })) return;
    running->has_expired = true;
    changed_.NotifyAll();
    on_expiry_(running->timeout.id);
  });
}

bool CommandTimeouts::HasExpired(TimeoutId id) const {
  const auto found = running_.find(id);
  return found != running_.end() && found->second->has_expired;
}

std::optional<TimeoutId> CommandTimeouts::OfProcess(int64_t process) const {
  for (const auto& [id, running] : running_) {
    if (running->timeout.process == process) return id;
  }
  return std::nullopt;
}

void CommandTimeouts::Cancel(TimeoutId id) {
  if (const auto removed = running_.extract(id)) removed.mapped()->is_cancelled = true;
  changed_.NotifyAll();
}

void CommandTimeouts::Finish(TimeoutId id, ExecResult& result) {
  const std::shared_ptr<RunningTimeout> running = running_.at(id);
  Cancel(id);
  backend::TimeLimit& time = running->time;
  time.Update();  // After a stall of the node, the result can arrive before the overdue sample.
  // The guest measured the exact wall time. Only the node knows how much of it does not count.
  Usage& usage = result.usage;
  Duration counted = time.counted();
  if (result.exit == Exit::kTimedOut) {
    counted = running->timeout.limit;
    usage.wall = std::max(usage.wall, counted);
  }
  usage.starved = std::clamp<Duration>(usage.wall - counted, 0s, time.uncounted());
  usage.wall -= usage.starved;
}

std::vector<CommandTimeouts::Timeout> CommandTimeouts::Remaining() const {
  std::vector<Timeout> remaining;
  remaining.reserve(running_.size());
  for (const auto& [id, running] : running_) {
    Timeout& timeout = remaining.emplace_back(running->timeout);
    timeout.limit = std::max<Duration>(timeout.limit - running->time.counted(), 0s);
  }
  return remaining;
}

}  // namespace dsec::guest
