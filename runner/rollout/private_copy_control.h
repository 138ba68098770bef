// In shared isolation, a folder above one of the verifier's own paths is a private copy whose
// entries are mounts (docs/grading.md). A verifier that removes or renames such an entry fails
// although the work may be correct. Grader's controls cannot show that, since they share no
// sandbox. A rollout runs this control once its own sandbox is no longer needed.

#pragma once

#include "runner/rollout/grader.h"

namespace dsec::runner {

// Whether the verifier gave no reward above 0 while it had a private copy, or failed and printed
// EBUSY or EXDEV.
bool CouldBePrivateCopyFault(const AuditedGrade& grade);

// Lets the verifier share a new sandbox that has the reference solution, and throws UnscorableError
// if it could be failing there because of a private copy too. Without a solution, the untouched
// task is the control. That is expected to fail, so only a printed EBUSY or EXDEV counts.
void RuleOutPrivateCopyFault(JobSandboxes& sandboxes, Grader& grader,
                             const RolloutAssignment& assignment, const AuditedGrade& grade);

}  // namespace dsec::runner
