// One rollout that a trainer drives. TrainerDrivenAgent is an Agent that waits for the trainer's
// next request instead of asking a model. TrainerService has a session for each open rollout.
//
// Each step is recorded before it runs, like a model's reply. After a failure the rollout is
// therefore replayed from its log like any other, and each step takes effect only once.

#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/fiber/fiber.h"
#include "runner/agents/external_agent.h"
#include "runner/database/rollout_log.h"

namespace dsec::runner {

// The state that all sessions of a job share.
struct HostedJobState {
  TrainerTimeouts timeouts;
  const ToolSettings& tools;
  bool paused = false;
  bool closing = false;
};

class TrainerDrivenAgent final : public Agent {
 public:
  TrainerDrivenAgent(const HostedJobState& job_state, RolloutLog log)
      : job_state_(job_state), log_(std::move(log)) {
    traits_.runs_commands = true;
  }

  std::string Act(RolloutContext& context) override;

  // Queues a step, which runs after those before it.
  void Accept(int number, ModelReply reply);
  // The accepted steps that have not completed. They may or may not be in the log yet.
  [[nodiscard]] const std::map<int, ModelReply>& accepted() const { return accepted_; }
  // Whether the step will never get more of a result. Step 0 sets up the tools.
  [[nodiscard]] bool IsSettled(int step) const {
    return has_result_ || ending_ || step <= completed_step_;
  }
  void AwaitSettled(int step);

  // Both return once the rollout has a result.
  void Finish(const std::string& completion);
  void Abort();

  // Resets the idle timer and wakes the agent. Call it when a request arrives or the HostedJobState
  // changes.
  void RecordActivity();
  // Tells the waiting requests that the rollout has its result.
  void MarkHasResult();

  // Set once the rollout can take no more steps.
  [[nodiscard]] std::optional<EndingKind> ending() const { return ending_; }

 private:
  // Returns the trainer's turn for `step`, or nothing once the trainer has finished the rollout.
  // Throws UnscorableError if the rollout is aborted or expires, or if the job is closed.
  std::optional<ModelReply> AwaitTrainerTurn(int step, const std::function<void()>& pause);
  // Cancels `work` and throws UnscorableError if the rollout is aborted first. The caller of Act
  // then stops the sandbox, which ends the command.
  void RunUnlessAborted(const std::function<void()>& work);
  bool IsAborted();
  void MarkCompleted(int step, RolloutContext& context);

  const HostedJobState& job_state_;
  RolloutLog log_;
  std::map<int, ModelReply> accepted_;
  int completed_step_ = -1;
  std::optional<EndingKind> ending_;
  bool aborted_ = false;
  bool has_result_ = false;
  Deadline last_activity_ = Clock::now();
  FiberCondition changed_;
};

}  // namespace dsec::runner
