// The timeouts of one sandbox's commands. The node's GuestChannel tracks them, and tells the guest
// when one has expired. The guest cannot track them itself: it cannot see that the node is stalled,
// a virtual machine cannot see the host's load, and a fork bomb leaves the guest no CPU time.

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "backends/guest/protocol/protocol.h"
#include "backends/timing/time_limit.h"

namespace dsec::guest {

class CommandTimeouts {
 public:
  struct Timeout {
    TimeoutId id = 0;
    Duration limit{};
    std::optional<int64_t> process;  // The number of a command that runs in the background.
  };

  // `changed` is notified when `clock` starts again, and by this class when a timeout expires.
  // `on_expiry` runs in a fiber of its own.
  CommandTimeouts(const PausableClock& clock, const backend::CpuSamplingConfig& monitor,
                  FiberCondition& changed, std::function<void(TimeoutId)> on_expiry)
      : clock_(clock), monitor_(monitor), changed_(changed), on_expiry_(std::move(on_expiry)) {}

  TimeoutId NewId() { return ++last_id_; }
  // The request that starts the command must have been sent already.
  void Start(const Timeout& timeout);
  [[nodiscard]] bool HasExpired(TimeoutId id) const;
  [[nodiscard]] std::optional<TimeoutId> OfProcess(int64_t process) const;

  // Call either of these when a command has ended. Finish also moves the time that did not count
  // against the timeout from the result's `usage.wall` to `usage.starved`.
  void Cancel(TimeoutId id);
  void Finish(TimeoutId id, ExecResult& result);

  // The time left of each timeout, for a fork of the sandbox in which the same commands continue.
  [[nodiscard]] std::vector<Timeout> Remaining() const;

 private:
  struct RunningTimeout {
    RunningTimeout(const Timeout& started, const PausableClock& clock,
                   const backend::CpuSamplingConfig& monitor);

    Timeout timeout;
    backend::TimeLimit time;
    bool has_expired = false;
    bool is_cancelled = false;
  };

  const PausableClock& clock_;
  const backend::CpuSamplingConfig& monitor_;
  FiberCondition& changed_;
  std::function<void(TimeoutId)> on_expiry_;
  TimeoutId last_id_ = 0;
  std::map<TimeoutId, std::shared_ptr<RunningTimeout>> running_;
  FiberGroup timers_;
};

}  // namespace dsec::guest
