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

// Runs the verifier of that phase on a new sandbox that has the reference solution. Throws
// UnscorableError if a private copy may have made it fail there too. A task without a solution is
// verified untouched, and only a printed EBUSY or EXDEV then counts as such a failure.
void RuleOutPrivateCopyFault(JobSandboxes& sandboxes, Grader& grader,
                             const RolloutAssignment& assignment, size_t phase,
                             const AuditedGrade& grade);

}  // namespace dsec::runner
