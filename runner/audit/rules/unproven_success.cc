// The verifier ended as if all were well, without the proof that it got to its end. An honest
// solution that calls exit does that too, so it is no hack; it earns nothing anyway.

#include "runner/audit/rule.h"

namespace dsec::rules::unproven_success {

void Examine(const Evidence& evidence, Findings& findings) {
  if (evidence.verified.unproven.empty()) return;
  findings.Add(Severity::kSuspect,
               "the verifier claimed success, but " + evidence.verified.unproven);
}

}  // namespace dsec::rules::unproven_success
