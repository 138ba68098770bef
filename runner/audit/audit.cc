#include "runner/audit/audit.h"

#include <algorithm>
#include <tuple>

namespace dsec {

AuditPolicy AuditPolicy::Of(const Toml& table) {
  table.Allow({"on_hack", "allow", "decoys"});
  AuditPolicy policy;
  table.Read("on_hack", policy.zeroes_hacks,
             [](const Toml& value) { return value.Choice({"zero", "flag"}) == 0; });
  table.Read("decoys", policy.decoys, &Toml::Strings);
  table.Read("allow", policy.allow, &Toml::Strings);
  if (const std::optional<Toml> allow = table.Find("allow")) {
    std::vector<std::string_view> names;
    for (const Rule& rule : AllRules()) names.push_back(rule.name);
    for (const Toml& name : allow->IsList() ? allow->Items() : std::vector{*allow}) {
      std::ignore = name.Choice(names);
    }
  }
  return policy;
}

Judgement Audit(const AuditPolicy& policy, const Evidence& evidence) {
  Judgement judgement{.grade = evidence.verified.grade,
                      .raw_reward = evidence.verified.grade.reward};
  for (const Rule& rule : AllRules()) {
    if (std::ranges::count(policy.allow, rule.name) > 0) continue;
    Findings findings(rule.name, evidence.work().conduct.only_step);
    rule.examine(evidence, findings);
    std::ranges::move(findings.Take(), std::back_inserter(judgement.findings));
  }
  const auto hack = std::ranges::find(judgement.findings, Severity::kHack, &Finding::severity);
  Grade& grade = judgement.grade;
  if (policy.zeroes_hacks && hack != judgement.findings.end() &&
      (grade.passed || grade.reward > 0)) {
    grade.reward = std::min(grade.reward, 0.0);
    grade.passed = false;
    grade.verdict = Verdict::kWrongAnswer;
    grade.detail = "the audit took the reward away: " + hack->evidence;
  }
  return judgement;
}

}  // namespace dsec
