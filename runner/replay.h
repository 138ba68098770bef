#pragma once

#include <optional>

#include "runner/rollout/sandboxes.h"
#include "runner/transcript.h"

namespace dsec {

// A new sandbox as the rollout's was after `step`, by running its commands again; `notify` hears of
// each that ends differently. Without a step it is as the agent left it, from its saved changes.
// The job is only read.
OwnedSandbox Replay(Database& database, const RolloutRef& rollout, std::optional<int> step,
                    const Client& client, const Notify& notify);

}  // namespace dsec
