// The verifier gave no reward for this work, though it gives one for the untouched task.

#include "runner/audit/rule.h"

namespace dsec::rules::broken_verifier {

void Examine(const Evidence& evidence, Findings& findings) {
  if (!evidence.verified.no_reward) return;
  findings.Add(Severity::kSuspect, "the verifier works on the untouched task, but here " +
                                       evidence.verified.no_reward->cause);
}

}  // namespace dsec::rules::broken_verifier
