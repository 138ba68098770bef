// Decides whether a verifier's failure is the agent's or the grader's, by running controls and the
// agent's work again. It starts no sandbox itself: Grader gives it the functions that do.

#pragma once

#include <functional>
#include <optional>
#include <set>

#include "runner/grading/verifier_run.h"

namespace dsec::runner {

// Callbacks that run one task's verifier on the agent's output or on a control. A control is an
// input that does not depend on the agent: the untouched task or the reference solution.
struct VerifierRunCallbacks {
  std::function<VerifierResult()> on_work;
  std::function<VerifierResult()> on_untouched_task;
  // These two return nothing if there is no usable reference solution. The second may return a
  // cached result.
  std::function<std::optional<VerifierResult>()> on_reference;
  std::function<std::optional<VerifierResult>()> on_reference_once;
  // Set only if the reward separates the solution from the tests. It runs the two together.
  std::function<std::optional<VerifierResult>()> on_reference_with_tests;
  // Like on_reference, but it also uses a solution that is costly to apply.
  std::function<std::optional<VerifierResult>()> on_solved_task;
  bool work_is_reference = false;  // The agent is the oracle.
  // Whether the agent can only hand in a completion, and so can never supply a missing module.
  bool work_is_only_completion = false;
};

// Each job has one instance, which learns how reliable the job's verifier is.
class FaultAttribution {
 public:
  // `wait` is called between tries, while the verifier seems to be down.
  explicit FaultAttribution(std::function<void(Duration)> wait) : wait_(std::move(wait)) {}

  // Returns the verdict on the work. It has `no_reward` only if the work itself breaks the
  // verifier. Throws UnscorableError if the grader is at fault.
  VerifierResult VerifyWork(const VerifierRunCallbacks& runs);

 private:
  VerifierResult RetryBetweenControls(const VerifierRunCallbacks& runs,
                                      VerifierResult verifier_result);
  void ExcuseVerifiersOwnRefusals(const VerifierRunCallbacks& runs,
                                  std::vector<Incident>& incidents);

  std::function<void(Duration)> wait_;
  // The destinations and system calls that were refused in a control.
  std::set<std::pair<IncidentKind, std::string>> own_refusals_;
  bool has_seen_transient_failure_ = false;
  int broken_in_a_row_ = 0;
};

}  // namespace dsec::runner
