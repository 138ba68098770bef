// One run of the verifier on one piece of work, in new sandboxes.

#pragma once

#include <cstdint>
#include <optional>

#include "base/glob.h"
#include "base/semaphore.h"
#include "runner/grading/diff_lines.h"
#include "runner/grading/submission.h"
#include "runner/rollout/sandboxes.h"

namespace dsec {

enum class Company : uint8_t { kShared, kAlone };

struct Verified {
  Grade grade;
  std::optional<NoReward> no_reward;
  bool starved = false;  // A command timed out while it waited for a core.
  std::string unproven;  // If it claimed success without proof: what was missing.
  std::vector<Incident> incidents;
};

// `cores` has a unit for each: a timeout is fair only to a command with a core to itself.
Verified Verify(Sandboxes& sandboxes, Semaphore& cores, Company company,
                const Assignment& assignment, const Submission& submission);

}  // namespace dsec
