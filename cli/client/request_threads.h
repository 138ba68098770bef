// The threads on which a job's requests to its node or gateway are encoded, sent and decoded. That
// is about half of the runner's work for a small rollout, and the only part that shares no state
// with other rollouts.

#pragma once

#include <atomic>
#include <deque>
#include <optional>

#include "base/fiber/fiber_thread.h"
#include "sdk/client/transport.h"

namespace dsec::cli {

// Reads a number of threads from an environment variable. Empty if the variable is not set.
std::optional<int> ThreadCountFromEnvironment(const char* variable);

// Create and destroy it on a fiber.
class RequestThreads {
 public:
  // Starts one thread for every 32 cores, or DSEC_RUNNER_THREADS minus one. A smaller machine
  // gets none, since the runner's main thread can keep all of its cores busy.
  RequestThreads();

  // Returns options for a client that uses these threads. The client must not outlive them.
  ClientOptions AddTo(ClientOptions options);

 private:
  std::deque<OwnedFiberThread> threads_;
  std::atomic<size_t> requests_ = 0;
};

}  // namespace dsec::cli
