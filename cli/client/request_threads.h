// The threads on which a job's requests to its node or gateway are encoded, sent and decoded. That
// is about half of the runner's work for a small rollout, and it needs none of the job's state.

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
  // Starts one thread for every 32 cores. With fewer cores, the runner's main thread is fast enough
  // alone. If DSEC_RUNNER_THREADS is set, it gives the number of threads, including the main one.
  RequestThreads();

  // Returns options for a client that uses these threads. The client must not outlive them.
  ClientOptions AddTo(ClientOptions options);

 private:
  std::deque<OwnedFiberThread> threads_;
  std::atomic<size_t> requests_ = 0;
};

}  // namespace dsec::cli
