// The input file of the `samples` agent, which submits completions that were generated earlier. The
// job loader creates one rollout for each row of the file.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "runner/model/code_extraction.h"
#include "runner/rows/rows.h"

namespace dsec::runner {

// What becomes of a task that has no sample.
enum class MissingSamplePolicy : uint8_t { kFail, kSkip, kError };
constexpr auto Names(MissingSamplePolicy /*unused*/) { return std::array{"fail", "skip", "error"}; }

struct SampleFile {
  RowFile file;
  std::optional<std::string> id_field;  // Defaults to the tasks' id field.
  std::string completion_field = "completion";
  MissingSamplePolicy missing = MissingSamplePolicy::kFail;
  CodeExtractor extractor;  // Turns a sample into the completion that is graded.

  // Visits each sample. A row may have a list of completions, or be an object that maps ids to
  // rows, as SWE-bench's preds.json is. A null counts as an empty completion.
  void ForEach(
      const std::string& tasks_id_field,
      const std::function<void(const std::string& id, std::string completion)>& visit) const;
};

}  // namespace dsec::runner
