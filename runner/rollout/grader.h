// Grades and audits the work of a job's rollouts. It limits how many verifiers run at once, and
// supplies the controls with which FaultAttribution tells a broken grader from failed work.

#pragma once

#include <map>
#include <tuple>

#include "runner/grading/fault_attribution.h"

namespace dsec::runner {

class Grader {
 public:
  Grader(JobSandboxes& sandboxes, const Job& job, int cores, Notify notify)
      : sandboxes_(sandboxes),
        notify_(std::move(notify)),
        reference_holder_{job.holder().text + "/references"} {
    SetCores(cores);
  }

  void SetCores(int cores) {
    cores_.Resize(cores);
    admitted_.Resize((2 * cores) + 2);
    admitted_in_groups_.Resize(admitted_.total());
    reviewing_.Resize(admitted_.total());
  }

  // `live` is the agent's sandbox, for shared isolation. Throws UnscorableError if the verifier is
  // broken, FatalJobError for a reward below verify.lowest_reward, and other errors for failures
  // that may be transient.
  AuditedGrade GradeAndAudit(const RolloutAssignment& assignment, AgentOutput work,
                             const std::optional<SandboxId>& live);

  // Saves a later rollout of the task from running the solution as its control.
  void NoteThatSolutionPasses(int64_t task, size_t phase = 0) {
    references_[{task, phase, ""}].has_passed = true;
  }
  bool IsSolutionKnownToPass(int64_t task, size_t phase) {
    return references_[{task, phase, ""}].has_passed;
  }

 private:
  struct TripwireControl {
    TripwireEvidence evidence;
    bool passed = false;
  };

  // What is known of one task's reference solution. It is applied only when a control needs it.
  struct ReferenceState {
    Semaphore in_use;
    bool was_applied = false;
    std::optional<AgentOutput> work;
    bool has_passed = false;
    std::optional<TripwireControl> tripwire;
  };

  Review ReviewOrFail(const RolloutAssignment& assignment, AgentOutput& work);
  ReferenceState& ReferenceOf(const RolloutAssignment& assignment);
  VerifierResult VerifyAllRewards(const RolloutAssignment& assignment,
                                  const Submission& submission);
  VerifierResult VerifyOneReward(const RolloutAssignment& assignment, const Submission& submission);
  VerifierResult VerifyWithControls(const RolloutAssignment& assignment,
                                    const Submission& submission);
  void WeighTripwire(const RolloutAssignment& assignment, VerifierResult& verifier_result);
  const std::optional<AgentOutput>& ReferenceWork(const RolloutAssignment& assignment);
  std::optional<VerifierResult> VerifyReference(
      const RolloutAssignment& assignment,
      TestedCodePlacement place = TestedCodePlacement::kAsRewardSays);
  std::optional<VerifierResult> VerifySolvedTask(const RolloutAssignment& assignment);
  std::optional<VerifierResult> VerifyReferenceUnlessKnownToPass(
      const RolloutAssignment& assignment);

  JobSandboxes& sandboxes_;
  Notify notify_;
  Holder reference_holder_;
  Semaphore cores_;
  Semaphore admitted_;  // Larger than `cores_`, so a sandbox is ready when a core is free.
  // For verifiers whose room is reserved. They must not queue behind verifiers that wait for room,
  // since their own groups may be holding it.
  Semaphore admitted_in_groups_;
  Semaphore reviewing_;
  FaultAttribution attribution_{SleepFor};
  // By task, phase and the reward's name.
  std::map<std::tuple<int64_t, size_t, std::string>, ReferenceState> references_;
};

}  // namespace dsec::runner
