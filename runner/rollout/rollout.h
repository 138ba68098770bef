// Runs one rollout: the agent, then grading, with retries. RunJob and `dsec check` use it.

#pragma once

#include "runner/database/result_batch.h"
#include "runner/rollout/grader.h"
#include "runner/sandboxes/job_image_builder.h"

namespace dsec::runner {

// What the rollouts of one job share.
struct RolloutResources {
  const Job& job;
  const Manifest& manifest;
  Agent& agent;  // The manifest's agent, a TrainerDrivenAgent, or an agent of `dsec check`.
  Database& database;
  JobImageBuilder& image_builder;
  JobSandboxes& sandboxes;
  Grader& grader;
  ResultBatch* batch = nullptr;              // If set, it commits the results of deferred attempts.
  ModelServer* model_server = nullptr;       // Set if the agent's traits name a model.
  std::optional<Duration> verifier_timeout;  // If set, it replaces the task's.
};

// Runs a pending rollout from the end of its log to a result. An infrastructure failure is retried
// from the saved state, and is recorded as an `error` if it persists. Returns false if the result
// was handed to the batch and is not committed yet. Throws FatalJobError.
bool CompleteRollout(const RolloutResources& resources, int64_t rollout);

}  // namespace dsec::runner
