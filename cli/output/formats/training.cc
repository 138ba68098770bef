// Prints a job's rollouts as training rows, for `dsec results --format training`.

#include <fmt/format.h>

#include "cli/output/formats/formats.h"
#include "cli/output/terminal.h"
#include "runner/database/results/training_rows.h"

namespace dsec::cli {

void PrintTrainingRows(Database& database, const runner::Job& job) {
  int64_t rows = 0;
  int64_t ungraded = 0;
  int64_t steps_without_ids = 0;
  const auto print = [&](const runner::Transcript& transcript) {
    const TrainingRows made = runner::ToTrainingRows(transcript);
    for (const TrainingRow& row : made.rows) PrintJson(row);
    rows += std::ssize(made.rows);
    steps_without_ids += std::ssize(made.steps_without_ids);
    if (!transcript.result.reward) ++ungraded;
  };
  const runner::Manifest manifest = runner::ParseManifest(job.manifest);
  const runner::AgentTraits& agent = manifest.agent->traits();
  const bool has_model = agent.model || agent.trainer;
  if (has_model) {
    runner::ForEachTranscript(database, job, manifest, runner::PromptTokenIdInclusion::kInclude,
                              print);
  }
  if (!has_model || (rows == 0 && steps_without_ids > 0)) {
    throw Error(Code::kInvalid, fmt::format("job {} has no token ids", job.id.text),
                agent.trainer ? "send prompt_token_ids and completion_token_ids with each step"
                              : "run a chat or command agent with agent.token_ids = true, on a "
                                "server that returns them, such as vLLM or SGLang");
  }
  if (ungraded > 0) {
    PrintMessage(
        fmt::format("warning: left out {} without a reward", CountWithNoun(ungraded, "rollout")));
  }
  if (steps_without_ids > 0) {
    PrintMessage(fmt::format("warning: left out {} without token ids",
                             CountWithNoun(steps_without_ids, "step")));
  }
}

}  // namespace dsec::cli
