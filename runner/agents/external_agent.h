// The settings of the `external` agent, whose rollouts a trainer drives through TrainerDrivenAgent.

#pragma once

#include "base/units.h"

namespace dsec::runner {

// How long a trainer may leave a rollout idle before its sandbox is paused, and before it expires.
struct TrainerTimeouts {
  Duration pause_after = 30s;
  Duration expire_after = 1h;
};

// The prefix of a rollout's error if its trainer abandoned it. This is not a failure of dsec.
inline constexpr const char* kTrainerGaveUpPrefix = "the trainer gave it up: ";

}  // namespace dsec::runner
