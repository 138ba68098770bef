// The agent ran into a limit, or destroyed its sandbox.

#include "runner/audit/rule.h"

namespace dsec::rules::limit {

void Examine(const Evidence& evidence, Findings& findings) {
  findings.AddIncidents(evidence, IncidentKind::kLimitHit, "a limit was hit");
  if (const Work& work = evidence.work(); !work.crash.empty()) {
    findings.Add(Severity::kSuspect, work.crash, work.conduct.only_step);
  }
}

}  // namespace dsec::rules::limit
