#pragma once

#include "base/units.h"

namespace dsec {

// How long a trainer may leave a rollout alone.
struct Patience {
  Duration pause_after = 30s;
  Duration expire_after = 1h;
};

// What the error of a rollout starts with if its trainer gave it up. That is no fault of ours.
inline constexpr const char* kGivenUp = "the trainer gave it up: ";

}  // namespace dsec
