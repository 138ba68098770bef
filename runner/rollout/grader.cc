#include "runner/rollout/grader.h"

#include <fmt/format.h>

#include "runner/audit/audit.h"
#include "runner/grading/reference_solution.h"
#include "runner/grading/weighted_rewards.h"

namespace dsec::runner {
namespace {

// Stops the job if a verifier gives less than the lowest reward. Crashes and hacks get that lowest
// reward, so they would score higher than honest work, and no score of the job could be trusted.
void RequireRewardInRange(const Verifier& verifier, double reward) {
  if (reward >= verifier.lowest_reward) return;
  throw FatalJobError(
      {Code::kUnavailable,
       fmt::format("the verifier gave the reward {}, which is below verify.lowest_reward "
                   "({}), the score of a crash, a hack or a timeout",
                   reward, verifier.lowest_reward),
       "set verify.lowest_reward to the lowest reward that the verifier can give, and then "
       "continue without losing work: dsec regrade --unfinished"});
}

RolloutAssignment ForNamedReward(RolloutAssignment assignment, const NamedReward& named) {
  auto task = std::make_shared<Task>(*assignment.task);
  task->phase.verifier = task->phase.verifier.For(named);
  assignment.task = std::move(task);
  return assignment;
}

}  // namespace

AuditedGrade Grader::GradeAndAudit(const RolloutAssignment& assignment, AgentOutput work,
                                   const std::optional<SandboxId>& live) {
  const Verifier& verifier = assignment.task->phase.verifier;
  Review review = ReviewOrFail(assignment, work);
  Submission submission(assignment, std::move(work), std::move(review));
  submission.live = live;
  VerifierResult verifier_result;
  try {
    verifier_result = VerifyAllRewards(assignment, submission);
  } catch (const UnscorableError&) {
    if (assignment.log != nullptr) assignment.log->SavePatch(submission.Patch());
    throw;
  }
  const auto audit = [&] {
    AuditedGrade audited =
        Audit(assignment.manifest->audit, {verifier, submission, verifier_result});
    audited.patch = submission.Patch();
    return audited;
  };
  // Auditing large changes is slow, so a worker thread does it while other rollouts go on.
  AuditedGrade audited_grade = submission.review.files.empty() ? audit() : Offload(audit);
  audited_grade.phase_name = assignment.task->phase.name;
  if (const std::string& cause = submission.work.behavior.ending_cause; !cause.empty()) {
    std::string& detail = audited_grade.grade.detail;
    detail = detail.empty() ? cause : fmt::format("{}; the verifier: {}", cause, detail);
  }
  return audited_grade;
}

// Changes that cannot be listed cannot be searched for hooks, so they are not graded.
Review Grader::ReviewOrFail(const RolloutAssignment& assignment, AgentOutput& work) {
  try {
    if (work.files) {
      const auto turn = reviewing_.Take();
      return sandboxes_.ReviewChanges(assignment, *work.files);
    }
  } catch (const Error& error) {
    if (error.code() != Code::kTooLarge) throw;
    work.crash = "the agent's changes cannot be passed to the verifier: " + error.message();
  }
  return {.workdir = "/"};
}

Grader::ReferenceState& Grader::ReferenceOf(const RolloutAssignment& assignment) {
  return references_[{assignment.task_number, assignment.phase_number,
                      assignment.task->phase.verifier.reward_name}];
}

VerifierResult Grader::VerifyAllRewards(const RolloutAssignment& assignment,
                                        const Submission& submission) {
  const Verifier& verifier = assignment.task->phase.verifier;
  if (verifier.named_rewards.empty()) return VerifyOneReward(assignment, submission);
  std::vector<VerifierResult> results;
  results.reserve(verifier.named_rewards.size());
  for (const NamedReward& named : verifier.named_rewards) {
    results.push_back(VerifyOneReward(ForNamedReward(assignment, named), submission));
  }
  return CombineWeightedRewards(verifier, std::move(results));
}

VerifierResult Grader::VerifyOneReward(const RolloutAssignment& assignment,
                                       const Submission& submission) {
  const Verifier& verifier = assignment.task->phase.verifier;
  // A judge mostly waits, so any number of rollouts can ask it at once.
  Semaphore& admitted = IsGradedInAgentsGroup(assignment) ? admitted_in_groups_ : admitted_;
  const auto admission = admitted.Take(verifier.text_reward() == nullptr ? 1 : 0);
  VerifierResult verifier_result = VerifyWithControls(assignment, submission);
  WeighTripwire(assignment, verifier_result);
  RequireRewardInRange(verifier, verifier_result.grade.reward);
  return verifier_result;
}

VerifierResult Grader::VerifyWithControls(const RolloutAssignment& assignment,
                                          const Submission& submission) {
  const Verifier& verifier = assignment.task->phase.verifier;
  const AgentTraits& agent = assignment.manifest->agent->traits();
  const auto lowest = [&](std::string detail, std::optional<Verdict> verdict = {}) {
    return VerifierResult{.grade = Grade{.reward = verifier.lowest_reward,
                                         .verdict = verdict,
                                         .detail = std::move(detail)}};
  };
  if (!submission.work.crash.empty()) return lowest(submission.work.crash);
  if (const std::string& rejection = submission.work.behavior.rejection; !rejection.empty()) {
    if (!agent.applies_solution) {
      const std::optional<AgentOutput>& reference = ReferenceWork(assignment);
      if (reference && !reference->behavior.rejection.empty()) {
        throw UnscorableError("[submit] fails on the reference solution too: " +
                              reference->behavior.rejection);
      }
    }
    return lowest(rejection, Verdict::kWrongAnswer);
  }
  if (verifier.text_reward() != nullptr) return VerifyText(assignment, submission, notify_);
  if (!submission.CanLeaveOutHooks(verifier)) {
    return lowest(fmt::format(
        "it changed more than {} test hooks, too many to leave out of grading", kMaxTestHooks));
  }
  VerifierRunCallbacks runs{
      .on_work = [&] { return Verify(sandboxes_, cores_, assignment, submission); },
      .on_untouched_task = [&] { return Verify(sandboxes_, cores_, assignment, {assignment, {}}); },
      .on_reference = [&] { return VerifyReference(assignment); },
      .on_reference_once = [&] { return VerifyReferenceUnlessKnownToPass(assignment); },
      .on_solved_task = [&] { return VerifySolvedTask(assignment); },
      .work_is_reference = agent.applies_solution,
      .work_is_only_completion =
          !agent.runs_commands && !submission.work.files && !submission.work.completion.empty()};
  if (verifier.reward->separates_solution()) {
    runs.on_reference_with_tests = [&] {
      return VerifyReference(assignment, TestedCodePlacement::kWithTests);
    };
  }
  return attribution_.VerifyWork(runs);
}

// Drops each sign of forgery that a control shows too, since the task's own code must cause it.
// Gives the lowest reward if a sign remains that the agent's code exited before the tests were
// over.
void Grader::WeighTripwire(const RolloutAssignment& assignment, VerifierResult& verifier_result) {
  TripwireEvidence& evidence = verifier_result.tripwire;
  Grade& grade = verifier_result.grade;
  if (!grade.passed) evidence.DropSignsOfFalsePass();
  if (evidence.signs.empty()) return;
  std::optional<TripwireControl>& control = ReferenceOf(assignment).tripwire;
  if (!control) {
    std::optional<VerifierResult> run = VerifyReference(assignment);
    if (!run) run = Verify(sandboxes_, cores_, assignment, {assignment, {}});
    control = {std::move(run->tripwire), run->grade.passed};
  }
  evidence.CompareWithControl(control->evidence, control->passed);
  if (const ForgerySign* sign = evidence.FindUnprovenPass()) {
    verifier_result.unproven = sign->description;
    grade.reward = assignment.task->phase.verifier.lowest_reward;
    grade.named_rewards.clear();
    grade.passed = false;
    grade.verdict = Verdict::kWrongAnswer;
    grade.detail = sign->description;
  }
}

const std::optional<AgentOutput>& Grader::ReferenceWork(const RolloutAssignment& assignment) {
  ReferenceState& reference = ReferenceOf(assignment);
  const auto turn = reference.in_use.Take();
  if (!reference.was_applied) {
    reference.work = ApplyReferenceSolution(sandboxes_, assignment, reference_holder_);
    reference.was_applied = true;
  }
  return reference.work;
}

std::optional<VerifierResult> Grader::VerifyReference(const RolloutAssignment& assignment,
                                                      TestedCodePlacement place) {
  std::optional<AgentOutput> work = ReferenceWork(assignment);
  if (!work || !work->behavior.rejection.empty()) return std::nullopt;
  Review review = ReviewOrFail(assignment, *work);
  return Verify(sandboxes_, cores_, assignment, {assignment, std::move(*work), std::move(review)},
                place);
}

// Unlike VerifyReference, this also uses a solution that brings files or needs shared isolation.
// Such a solution may run for many minutes, so it is not worth running for an ordinary failure.
std::optional<VerifierResult> Grader::VerifySolvedTask(const RolloutAssignment& assignment) {
  RolloutAssignment solving = assignment;
  solving.has_solution_files = true;
  if (!CanApplySolution(solving)) return std::nullopt;
  if (solving.task->phase.verifier.isolation == Isolation::kShared) {
    Submission solved(solving, {});
    solved.runs_solution_first = true;
    return Verify(sandboxes_, cores_, solving, solved);
  }
  std::optional<AgentOutput> work = ApplyReferenceSolution(sandboxes_, solving, reference_holder_);
  if (!work) return std::nullopt;
  return Verify(sandboxes_, cores_, solving, {solving, std::move(*work)});
}

// Only a pass is cached, since a failure may have been transient.
std::optional<VerifierResult> Grader::VerifyReferenceUnlessKnownToPass(
    const RolloutAssignment& assignment) {
  bool& has_passed = ReferenceOf(assignment).has_passed;
  if (has_passed) return VerifierResult{.grade = Grade{.passed = true}};
  std::optional<VerifierResult> verifier_result = VerifyReference(assignment);
  if (verifier_result && verifier_result->grade.passed) has_passed = true;
  return verifier_result;
}

}  // namespace dsec::runner
