// Runs the verifier once on one submission, in new sandboxes. Grader calls it for an agent's output
// and for controls.

#pragma once

#include <cstdint>
#include <optional>

#include "base/fiber/semaphore.h"
#include "base/os/glob.h"
#include "runner/grading/submission.h"
#include "runner/rewards/diff_lines.h"
#include "runner/sandboxes/job_sandboxes.h"
#include "runner/tripwire/tripwire_log.h"

namespace dsec::runner {

struct VerifierResult {
  Grade grade;
  std::optional<MissingRewardError> no_reward;
  std::optional<GraderSuspicion> suspicion;
  bool had_network = false;
  std::string unproven;  // If the verifier claimed success without proof: what was missing.
  std::string what_cannot_cross;  // As in Score.
  std::string forgery_attempt;    // As in Score.
  std::vector<Incident> incidents;
  TripwireEvidence tripwire;
};

enum class TestedCodePlacement : uint8_t {
  kAsRewardSays,
  kWithTests,  // For a control, which shows whether separating the two is what fails the tests.
};

// For a reward that needs no sandbox. Throws UnscorableError if it gives no score.
VerifierResult VerifyText(const RolloutAssignment& assignment, const Submission& submission,
                          const Notify& notify);

// Each verifier command takes one unit of `cores`, so that verifiers do not slow each other down.
VerifierResult Verify(JobSandboxes& sandboxes, Semaphore& cores,
                      const RolloutAssignment& assignment, const Submission& submission,
                      TestedCodePlacement place = TestedCodePlacement::kAsRewardSays);

}  // namespace dsec::runner
