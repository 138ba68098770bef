// Adds tasks and samples to an existing job, for `dsec extend`.

#pragma once

#include <string>
#include <vector>

#include "envspec/build/environment_resolver.h"
#include "runner/database/job_database.h"

namespace dsec::runner {

struct JobExtensionCounts {
  int64_t added_tasks = 0;
  int64_t added_rollouts = 0;
};

// Applies `overrides` to the job's stored manifest, and reads its tasks again. Adds each selected
// task that the job lacks, and pending rollouts until each selected task has `samples` of them.
// Removes nothing. It changes the job in one transaction, and not at all if it throws or has
// nothing to add.
//
// Throws kInvalid for an override that would make the new rollouts differ in kind from the old, and
// for a task whose row has changed.
JobExtensionCounts ExtendJob(JobDatabase& jobs, const OwnedJob& owned,
                             const std::vector<std::string>& overrides,
                             envspec::EnvironmentResolver& environments);

}  // namespace dsec::runner
