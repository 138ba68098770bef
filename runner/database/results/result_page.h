// Reads a job's results in the order in which they were recorded, for a program that follows a job.
// A cursor is the number of an entry of the job's audit log. That log only grows, so the cost of a
// page does not depend on how many results came before it.

#pragma once

#include <cstdint>
#include <vector>

#include "runner/database/results/results.h"

namespace dsec::runner {

struct ResultWithCursor {
  RolloutResult result;
  int64_t cursor = 0;

  static void Fields(auto& self, auto&& field) {
    RolloutResult::Fields(self.result, field);
    field("cursor", self.cursor);
  }
};

struct ResultPage {
  std::vector<ResultWithCursor> results;
  int64_t cursor = 0;  // Where the next page starts.
  bool more = false;   // Whether the next page can be read without waiting.
  // The job counts as running until its runner exits. In any other state, no result is recorded
  // after those of the last page, unless the job is resumed.
  JobState state = JobState::kFinished;

  static void Fields(auto& self, auto&& field) {
    field("results", self.results);
    field("cursor", self.cursor);
    field("more", self.more);
    field("state", self.state);
  }
};

// Returns up to 1,000 results that were recorded after `cursor`, which is 0 for the first page.
// Throws kInvalid for a cursor that the job has not reached.
ResultPage ReadResultsAfter(JobDatabase& jobs, const Job& job, int64_t cursor);

}  // namespace dsec::runner
