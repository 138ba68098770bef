#pragma once

#include "runner/database/result_batch.h"
#include "runner/grading/grader.h"
#include "runner/preparation.h"

namespace dsec {

// What the rollouts of one job share.
struct RolloutSetting {
  const Job& job;
  const Manifest& manifest;
  Agent& agent;  // The manifest's, unless it is being checked or a trainer's.
  Database& database;
  Preparation& preparation;
  Sandboxes& sandboxes;
  Grader& grader;
  ResultBatch* batch = nullptr;  // If set, it takes the results that can wait.
};

// Takes a pending rollout from wherever its log ends to a result. A fault of ours is retried from
// the saved state, and in the end is recorded as an `error`. Returns false if the result was
// left to the batch. Throws Halt.
bool CompleteRollout(const RolloutSetting& setting, int64_t rollout);

}  // namespace dsec
