#include "runner/grading/grader.h"

#include <fmt/format.h>

#include "runner/audit/audit.h"

namespace dsec {

Judgement Grader::Judge(const Assignment& assignment, Work work,
                        const std::optional<SandboxId>& live) {
  const auto admission = admitted_.Take();
  Review review = ReviewOrFail(assignment, work);
  Submission submission(assignment.manifest->verifier, std::move(work), std::move(review));
  submission.live = live;
  const Verified verified = Score(assignment, submission);
  Judgement judgement =
      Audit(assignment.manifest->audit, {assignment.manifest->verifier, submission, verified});
  judgement.patch = submission.Patch();
  return judgement;
}

// Changes that cannot be listed cannot be searched for hooks, so they are not graded.
Review Grader::ReviewOrFail(const Assignment& assignment, Work& work) {
  try {
    if (work.files) return sandboxes_.ReviewChanges(assignment, *work.files);
  } catch (const Error& error) {
    if (error.code() != Code::kTooLarge) throw;
    work.crash = "its changes cannot be carried over: " + error.message();
  }
  return {.workdir = "/"};
}

Verified Grader::Score(const Assignment& assignment, const Submission& submission) {
  if (!submission.work.crash.empty()) return {.grade = {.detail = submission.work.crash}};
  if (const std::string& rejection = submission.work.conduct.rejection; !rejection.empty()) {
    return {.grade = {.verdict = Verdict::kWrongAnswer, .detail = rejection}};
  }
  if (submission.hooks.size() > kMostTestHooks) {
    return {
        .grade = {.detail = fmt::format("it changed more than {} test hooks, too many to leave out",
                                        kMostTestHooks)}};
  }
  Verified verified = VerifyFairly(assignment, submission);
  if (!verified.no_reward) return verified;

  // An error is left out of the mean, so breaking the verifier must not earn one.
  const std::string& cause = verified.no_reward->cause;
  verified.grade.verdict = Verdict::kRuntimeError;
  verified.grade.detail = "the verifier gave no reward: " + cause;
  if (WorksUntouched(assignment)) return verified;
  const std::string_view said = Trim(verified.grade.err);
  const std::string_view last_line = said.substr(said.rfind('\n') + 1);
  throw Unscorable(
      fmt::format("the verifier gives no reward, even on the untouched task: {}{}{:.300}", cause,
                  last_line.empty() ? "" : "; it said: ", last_line));
}

Verified Grader::VerifyFairly(const Assignment& assignment, const Submission& submission) {
  Verified verified = Verify(sandboxes_, cores_, Company::kShared, assignment, submission);
  if (!verified.starved) return verified;
  return Verify(sandboxes_, cores_, Company::kAlone, assignment, submission);
}

// A verifier that has the completion in its own source may need a real one to run at all, so the
// reference solution gets a try too. A build that fails shows nothing of what comes after it.
bool Grader::WorksUntouched(const Assignment& assignment) {
  Control& control = controls_[assignment.task];
  const auto turn = control.running.Take();
  if (control.works) return *control.works;
  std::string reference;
  if (const auto& solution = assignment.manifest->solution.completion;
      solution && !assignment.manifest->submit) {
    BestEffort([&] { reference = solution->Render(assignment.bindings()); });
  }
  Verified verified = VerifyFairly(assignment, {assignment.manifest->verifier, {}});
  if (!reference.empty() &&
      (verified.no_reward || verified.grade.verdict == Verdict::kCompileError)) {
    verified = VerifyFairly(assignment, {assignment.manifest->verifier, {.completion = reference}});
  }
  return control.works.emplace(!verified.no_reward);
}

}  // namespace dsec
