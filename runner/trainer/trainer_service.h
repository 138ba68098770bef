// Implements the trainer API (sdk/trainer.h) for one hosted job, independently of HTTP.
// TrainerServer routes requests to it. The methods that fork are in trainer_forks.cc.

#pragma once

#include <map>
#include <memory>

#include "runner/database/rollout_table.h"
#include "runner/rollout/rollout.h"
#include "runner/trainer/trainer_driven_agent.h"
#include "sdk/trainer.h"

namespace dsec::runner {

class TrainerService {
 public:
  // Runs a rollout to its result with the given agent.
  using CompleteRolloutFunction = std::function<void(int64_t rollout, Agent& agent)>;

  // Immediately resumes the job's pending rollouts.
  TrainerService(Database& database, const Job& job, const Manifest& manifest, const Client& client,
                 CompleteRolloutFunction complete);

  // Waits until the job is closed and every rollout has a result. Rethrows any exception that
  // escapes from a rollout.
  void Run();

  HostedJob Describe();
  TaskIds Tasks(const TaskPage& page);
  TaskPrompts Prompts(const PromptsRequest& request);
  TaskIds AddTasks(const NewTasks& tasks);
  RolloutList List(const RolloutQuery& query);
  HostedJob SetPaused(bool paused);
  HostedJob Close();

  RolloutState Start(const RolloutRequest& request);
  RolloutState State(const std::string& id);
  DrivenStep Step(const std::string& id, const StepRequest& request);
  ForkedRollouts Fork(const std::string& id, const RolloutForkRequest& request);
  RolloutOutcome Finish(const std::string& id, const FinishRequest& request);
  RolloutOutcome Abort(const std::string& id);
  TrainingRows RowsOf(const std::string& id);

  // Waits until everything recorded so far is synced to disk.
  void AwaitDurableRecords() { database_.AwaitDurable(); }

 private:
  // A session takes requests once it is added, and acts on them once it runs.
  void AddSession(int64_t rollout);
  void RunSession(int64_t rollout);
  std::shared_ptr<TrainerDrivenAgent> SessionOf(int64_t rollout);

  int64_t Find(const std::string& id);
  int64_t FindTask(const std::string& id);
  // The number of steps that are recorded or accepted.
  int CountSteps(int64_t rollout);
  // The rollout's state once it has its tools and no step is running.
  RolloutState SettledState(int64_t rollout);
  RolloutOutcome OutcomeOf(int64_t rollout);

  static void ValidateLabels(const std::string& key, const std::optional<std::string>& group,
                             const RawJson& metadata);
  [[nodiscard]] int concurrency() const;
  void RequireRunning() const;
  void RequireRoomFor(int rollouts) const;

  void AwaitStepToFork(int64_t parent, int step);
  std::vector<int64_t> FindForks(int64_t parent, const RolloutForkRequest& request);
  std::vector<int64_t> AddForks(int64_t parent, const RolloutForkRequest& request);
  void CheckpointForks(int64_t parent, const std::vector<int64_t>& forks, int step);

  Database& database_;
  const Job& job_;
  const Manifest& manifest_;
  const Client& client_;
  CompleteRolloutFunction complete_;
  HostedJobState job_state_;
  std::map<int64_t, std::shared_ptr<TrainerDrivenAgent>> sessions_;
  std::exception_ptr failure_;
  FiberCondition changed_;
  FiberGroup rollouts_;
};

}  // namespace dsec::runner
