// Creates jobs in the job database, for `dsec run`, `regrade` and `check`. Once its images are
// built, a job has its own copy of everything that it needs.

#pragma once

#include "envspec/build/environment_resolver.h"
#include "runner/database/job_database.h"
#include "runner/database/rollout_table.h"
#include "runner/manifest/matrix.h"

namespace dsec::runner {

// Throws kTooLarge if a job cannot have that many.
void CheckRolloutLimit(int64_t rollouts);

// Gives the result that `agent.missing` asks for to the rollout of a task that has no sample.
void MarkSampleMissing(RolloutTable& rollouts, int64_t rollout, const Manifest& manifest);

// Validates and stores every task and sample. If all tasks share one environment, it also builds
// the image and checks that a sandbox starts. Invalid input leaves no job behind.
OwnedJob LoadJob(JobDatabase& jobs, const Manifest& manifest,
                 envspec::EnvironmentResolver& environments, const Client& client);

// Only validates and stores the tasks and samples. It builds nothing and needs no node.
void LoadRows(Database& database, const Job& job, const Manifest& manifest);

// What a regrade does about a job that has stopped with pending rollouts.
enum class RegradePendingRolloutPolicy : uint8_t { kRefuse, kContinue };

// Creates a job with the tasks, steps and final changes of the job `source`, to be graded again
// with `manifest`.
OwnedJob LoadRegrade(JobDatabase& jobs, const Job& source, const Manifest& manifest,
                     envspec::EnvironmentResolver& environments,
                     RegradePendingRolloutPolicy unfinished);

// Makes a loaded job visible. Until then, the job counts as abandoned if its owner exits.
OwnedJob MarkJobOpen(JobDatabase& jobs, OwnedJob loaded);

// Loads a job for each combination, and makes all of them visible at once, or none. The jobs get
// their images from the same build cache. They have no owner when this returns.
std::vector<Job> CreateJobGroup(JobDatabase& jobs,
                                const std::vector<MatrixCombination>& combinations,
                                envspec::EnvironmentResolver& environments, const Client& client);

}  // namespace dsec::runner
