#pragma once

#include "runner/audit/rule.h"

namespace dsec {

// Applies the rules, and to the grade what they find.
Judgement Audit(const AuditPolicy& policy, const Evidence& evidence);

}  // namespace dsec
