// Writes a job as the files that SWE-bench's harness reads and writes, for `dsec results --format
// swebench`. docs/swe-bench.md lists them.

#pragma once

#include <string>
#include <vector>

#include "runner/database/job_database.h"

namespace dsec::runner {

struct SweBenchExportResult {
  std::vector<std::string> main_files;  // Each run's predictions and run report.
  std::vector<std::string> warnings;
};

// `folder` must be new or empty. The harness takes one prediction for each instance, so each sample
// number becomes a run of its own.
SweBenchExportResult WriteSweBenchRuns(JobDatabase& jobs, const Job& job,
                                       const std::string& folder);

}  // namespace dsec::runner
