#pragma once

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
};

// Takes a pending rollout from wherever its log ends to a result. A fault of ours is retried from
// the saved state, and in the end is recorded as an `error`. Throws Halt.
void CompleteRollout(const RolloutSetting& setting, int64_t rollout);

}  // namespace dsec
