// Turns a rollout into sequences of token ids for a trainer. `dsec results --format training` and
// the trainer API use it.
//
// Text is never tokenised again. A step joins an earlier step's row only if its prompt's ids start
// with all of that row's ids. Otherwise it starts a new row, so each sampled token appears after
// exactly the tokens that the model saw.

#pragma once

#include "runner/database/results/transcript.h"
#include "sdk/trainer_records.h"

namespace dsec::runner {

// `transcript` must have been read with PromptTokenIdInclusion::kInclude. A rollout without a
// reward gives no rows.
TrainingRows ToTrainingRows(const Transcript& transcript);

}  // namespace dsec::runner
