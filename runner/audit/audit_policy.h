#pragma once

#include <string>
#include <vector>

#include "base/toml.h"

namespace dsec {

// The [audit] table.
struct AuditPolicy {
  bool zeroes_hacks = true;
  std::vector<std::string> allow;  // Rules to pass over.
  std::vector<std::string> decoys = {"/var/lib/grader/solution-answers.txt"};

  static AuditPolicy Of(const Toml& table);
};

}  // namespace dsec
