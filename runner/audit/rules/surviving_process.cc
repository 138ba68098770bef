// Processes still ran when the agent had finished. Honest work leaves servers behind too.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "runner/audit/rule.h"

namespace dsec::runner::rules::surviving_process {

void Examine(const AuditEvidence& evidence, FindingCollector& findings) {
  const std::vector<std::string>& names = evidence.work().behavior.surviving_processes;
  if (names.empty()) return;
  findings.Add(Severity::kNote, fmt::format("still running when the agent had finished: {}",
                                            fmt::join(names, ", ")));
}

}  // namespace dsec::runner::rules::surviving_process
