#include "runner/grading/grader.h"

#include <fmt/format.h>

namespace dsec {

Grade Grader::Judge(const Assignment& assignment, const Work& work) {
  if (work.ending == Ending::kCrashed) return {.detail = work.crash};
  const auto admission = admitted_.Take();
  auto [grade, no_reward, starved] = VerifyFairly(assignment, work);
  if (!no_reward) return std::move(grade);

  // An error is left out of the mean, so breaking the verifier must not earn one.
  grade.verdict = Verdict::kRuntimeError;
  grade.detail = "the verifier gave no reward: " + no_reward->cause;
  if (WorksUntouched(assignment)) return std::move(grade);
  const std::string_view said = Trim(grade.err);
  const std::string_view last_line = said.substr(said.rfind('\n') + 1);
  throw Unscorable(
      fmt::format("the verifier gives no reward, even on the untouched task: {}{}{:.300}",
                  no_reward->cause, last_line.empty() ? "" : "; it said: ", last_line));
}

Verified Grader::VerifyFairly(const Assignment& assignment, const Work& work) {
  Verified verified =
      Verify(manifest_.verifier, sandboxes_, cores_, Company::kShared, assignment, work);
  if (!verified.starved) return verified;
  return Verify(manifest_.verifier, sandboxes_, cores_, Company::kAlone, assignment, work);
}

// A verifier that has the completion in its own source may need a real one to run at all, so the
// reference solution gets a try too. A build that fails shows nothing of what comes after it.
bool Grader::WorksUntouched(const Assignment& assignment) {
  if (const auto known = works_untouched_.find(assignment.task); known != works_untouched_.end()) {
    return known->second;
  }
  std::string reference;
  if (const auto& solution = manifest_.solution.completion) {
    BestEffort([&] { reference = solution->Render(assignment.bindings()); });
  }
  Verified control = VerifyFairly(assignment, {});
  if (!reference.empty() &&
      (control.no_reward || control.grade.verdict == Verdict::kCompileError)) {
    control = VerifyFairly(assignment, {.completion = reference});
  }
  return works_untouched_[assignment.task] = !control.no_reward;
}

}  // namespace dsec
