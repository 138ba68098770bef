// Runs the jobs of a group in the foreground, one after another. Shared by `dsec run`, `dsec
// resume` and `dsec extend`.

#pragma once

#include <functional>
#include <vector>

#include "cli/commands/jobs/foreground_job.h"

namespace dsec::cli {

// Calls `run_job` for each job of `group`, and then prints their ranking unless `json` is set. A
// job that fails does not keep the others from running. Returns the highest exit code.
int RunGroupInForeground(runner::JobDatabase& jobs, const std::vector<runner::Job>& group,
                         bool json, const std::function<int(const runner::Job&)>& run_job);

// The same if `id` is a group's id or its prefix. Otherwise it runs the one job that `id` names.
int RunJobOrGroupInForeground(runner::JobDatabase& jobs, const std::string& id, bool json,
                              const std::function<int(const runner::Job&)>& run_job);

}  // namespace dsec::cli
