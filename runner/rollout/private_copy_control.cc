#include "runner/rollout/private_copy_control.h"

#include <fmt/format.h>

#include "runner/grading/reference_solution.h"

namespace dsec::runner {
namespace {

// Returns the first line in which a failed verifier reports EBUSY or EXDEV, or else nothing.
std::optional<std::string> FindMountError(const Grade& grade) {
  if (grade.passed) return std::nullopt;
  for (const std::string* output : {&grade.err, &grade.out}) {
    for (const std::string_view line : Words(*output, "\r\n")) {
      if (MentionsAny(line, {"resource busy", "cross-device link"})) return std::string(line);
    }
  }
  return std::nullopt;
}

// A partial reward shows that the verifier works, and may be all that any solution gets.
bool GaveNothingWithPrivateCopy(const Grade& grade) {
  return grade.had_private_copy && !grade.passed && grade.reward <= 0;
}

}  // namespace

bool CouldBePrivateCopyFault(const AuditedGrade& grade) {
  return !grade.is_forfeited &&
         (GaveNothingWithPrivateCopy(grade.grade) || FindMountError(grade.grade));
}

void RuleOutPrivateCopyFault(JobSandboxes& sandboxes, Grader& grader,
                             const RolloutAssignment& assignment, const AuditedGrade& grade) {
  if (grader.IsSolutionKnownToPass(assignment.task_number)) return;
  RolloutAssignment control = assignment;
  control.has_solution_files = true;
  const bool has_solution = CanApplySolution(control);
  control.has_solution_files = has_solution;
  if (!has_solution && !FindMountError(grade.grade)) return;

  const OwnedSandbox sandbox = sandboxes.ForAgent(control, std::nullopt);
  std::optional<std::string> completion;
  if (has_solution) completion = RunSolution(sandbox, control);
  AgentOutput work;
  work.completion = completion.value_or("");
  const Grade result = grader.GradeAndAudit(control, std::move(work), sandbox.id()).grade;
  if (const std::optional<std::string> symptom = FindMountError(result)) {
    throw UnscorableError(
        fmt::format("the mounts of shared isolation are in the verifier's way, even on {}: {:.300}",
                    has_solution ? "the reference solution" : "the untouched task", *symptom));
  }
  if (!completion) return;  // No solution was applied, so a failure is expected.
  if (result.passed) {
    grader.NoteThatSolutionPasses(assignment.task_number);
  } else if (GaveNothingWithPrivateCopy(result) && grade.grade.reward <= 0) {
    throw UnscorableError(
        "the reference solution fails too, perhaps because shared isolation gives the verifier a "
        "private copy of a folder, whose entries it cannot remove or rename");
  }
}

}  // namespace dsec::runner
