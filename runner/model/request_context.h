// What the code that talks to a model server needs from its job and from each rollout. RunJob
// and the agents pass these on to ModelServer.

#pragma once

#include <functional>
#include <string>

#include "base/notify.h"
#include "base/units.h"

namespace dsec::runner {

struct ModelServerStartState {
  bool model_has_answered = false;  // In an earlier run of this job.
  double spent = 0;                 // In earlier runs, at the manifest's prices.
  Notify notify;
};

// What the code that sends a model request needs from the rollout.
struct ModelRequestContext {
  int step;
  Duration time_left;
  std::function<void()> on_long_wait;  // Pauses the sandbox.
  // Tells `dsec status` what the rollout is waiting for, until the request is over.
  std::function<void(const std::string&)> on_wait;
  // True for an agent's program, whose timeout keeps running unless its sandbox is paused.
  bool clock_runs_while_waiting = false;
};

}  // namespace dsec::runner
