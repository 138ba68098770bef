// Runs, cancels and removes jobs. All of it runs on fibers.

#pragma once

#include <functional>

#include "runner/database/results.h"
#include "runner/rollout/sandboxes.h"

namespace dsec {

struct JobObserver {
  Notify notify;
  std::function<void(const RolloutResult&)> finished;
};

// Gets the agent ready, if `job` has work for it. Without a job, a new one is meant.
void StartAgent(Jobs& jobs, const Job* job, const Manifest& manifest, const Notify& notify);

// Completes every pending rollout. Throws Cancelled if the job is cancelled meanwhile, and Halt.
// Then, as when the process is killed, agents' sandboxes live on until their idle timeout.
void RunJob(Jobs& jobs, const OwnedJob& owned, const Manifest& manifest, const Client& client,
            const JobObserver& observer);

// Makes its errors pending again, to go on from their saved state. An agent's own program, which
// cannot, starts anew.
void RetryErrors(Jobs& jobs, const OwnedJob& owned, const Manifest& manifest);

// Makes its runner, if it has one, give up, and stops its sandboxes. It can still be resumed.
void CancelJob(Jobs& jobs, const Job& job, const Client& client);

// With its sandboxes, and the layers that only it needs.
void RemoveJob(Jobs& jobs, const Job& job, const Client& client);

}  // namespace dsec
