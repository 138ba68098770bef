// Reads and writes one rollout's rows in the job database: its attempts, steps, commands,
// checkpoint and result. The runner records and resumes rollouts with it, and transcripts are read
// through it.
// Every write is committed before the call returns, unless it is described as deferred. A deferred
// write becomes part of the next commit, and reads do not see it until then.

#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "runner/database/task_table.h"
#include "runner/database/token_prefixes.h"
#include "runner/database/wait_reason_recorder.h"
#include "runner/manifest/manifest.h"
#include "runner/model/model_reply.h"
#include "runner/outcome/outcome.h"

namespace dsec::runner {

class RolloutLog;

// The inputs of one rollout: its task, sample number, image and settings.
struct RolloutAssignment {
  int64_t rollout = 0;
  int64_t task_number = 0;
  int sample = 0;
  Digest image;
  TaskExtraLayers layers;
  std::shared_ptr<const Json> row;
  std::shared_ptr<const Task> task;
  const Manifest* manifest = nullptr;  // For the settings that apply to the whole job.
  std::string given_completion;
  bool is_fresh = false;      // It is no fork, and had no attempt or agent output.
  RolloutLog* log = nullptr;  // If set, it records which node runs the sandboxes.
  size_t phase_number = 0;
  // Whether the rollout's sandbox gets `layers.solution`, as only the oracle's may.
  bool has_solution_files = false;

  [[nodiscard]] bool has_several_phases() const {
    return phase_number > 0 || !task->later_phases.empty();
  }
  // The same rollout, with the task and the layers of that phase. Call it on the first phase's.
  [[nodiscard]] RolloutAssignment InPhase(size_t number) const;
  [[nodiscard]] TemplateBindings bindings() const { return {.row = *row, .sample = sample}; }
};

// A task's row and a sample number, from which templates are rendered.
struct TaskRowAndSample {
  std::shared_ptr<const Json> fields;
  int sample = 0;

  [[nodiscard]] TemplateBindings bindings() const { return {.row = *fields, .sample = sample}; }
};

struct LoggedModelTurn {
  std::optional<ModelReply> reply;
  Duration time{};
  // These two members are set only when the step is read back. The reply's prompt_token_ids then
  // lack the shared prefix, which ReadTranscript can restore.
  double recorded = 0;
  SharedPrefix prefix;
};

struct LoggedCommand {
  int step = 0;
  Command command;
  std::optional<ExecResult> result;  // Empty if the sandbox did not survive the command.
};

// How far a rollout's log had come at the end of a phase.
struct LogPosition {
  int steps = 0;
  int commands = 0;
};

struct CompletedPhase {
  LogPosition end;
  AuditedGrade grade;
};

struct Checkpoint {
  int commands = 0;  // How many of the logged commands it includes.
  Holder holder;
  Snapshot snapshot;

  static void Fields(auto& self, auto&& field) {
    field("commands", self.commands);
    field("holder", self.holder);
    field("snapshot", self.snapshot);
  }
};

class RolloutLog {
 public:
  RolloutLog(Database& database, const Job& job, int64_t rollout)
      : database_(database), job_(job.key), rollout_(rollout) {}

  RolloutAssignment ReadAssignment(const Manifest& manifest);
  TaskRowAndSample ReadTaskRow(const Manifest& manifest);
  std::string ReadPrompt(const Manifest& manifest);
  std::string ReadEnvironmentKey();

  // Stores the completion that a trainer submits. Only the first call has an effect, and only
  // while the rollout is pending, since the audit log covers the completion after that.
  void SubmitCompletion(const std::string& completion);
  std::optional<std::string> SubmittedCompletion();

  // The sandbox of the latest attempt, unless that attempt has failed.
  std::optional<SandboxId> LiveSandbox();
  int CountSandboxes();
  void BeginAttempt();
  // Begins the first attempt as a deferred write. SaveAgentOutput is then deferred too, unless
  // another write comes first. Use it for a rollout that loses nothing by starting over.
  void BeginDeferredAttempt();
  // Whether the first attempt is still deferred, so that the database has no record of it.
  [[nodiscard]] bool is_deferred() const { return deferred_.started.has_value(); }
  void CommitDeferred();
  // A deferred write. Only the first node of an attempt is kept.
  void RecordNode(const std::string& node);
  void RecordSandbox(const SandboxId& sandbox, std::optional<int> replayed);
  void FailAttempt(const std::string& cause);
  WaitReasonRecorder NewWaitNote() { return {database_, job_}; }

  // Steps and commands count from 1.
  std::optional<LoggedModelTurn> Step(int number);
  void AddStep(int number, LoggedModelTurn step);
  void UpdateRelayedRequest(int step, const RelayedRequest& request);
  bool HasModelReply();  // An abandoned reply does not count.
  int CountReplies();
  // All of the step's prompt token ids, including those that are stored with earlier steps.
  std::vector<int64_t> PromptTokenIdsOf(int step);
  std::optional<LoggedCommand> CommandAt(int number);
  // The commands that set up an agent's tools belong to step 0.
  std::deque<LoggedCommand> CommandsOfStep(int step);
  void AddCommand(int number, const LoggedCommand& command);
  int CountCommands();
  // The number of recorded steps plus the number of recorded commands.
  int64_t Progress();

  std::optional<Checkpoint> LatestCheckpoint();
  void SaveCheckpoint(const Checkpoint& checkpoint);

  // The phases that the rollout has gone on from. The agent's output is that of the next phase.
  // Once a rollout with named phases is graded, the list also has the last phase that ran.
  std::vector<CompletedPhase> ReadCompletedPhases();
  void AddCompletedPhase(size_t number, const CompletedPhase& phase);
  // Finish commits this phase together with the result, so that recovery never goes on from it.
  void SetGradeOfLastPhase(size_t number, const AuditedGrade& grade);

  std::optional<AgentOutput> ReadAgentOutput();
  void SaveAgentOutput(const AgentOutput& work);

  // For work that cannot be scored, so that it can still be read and exported. Call it before Fail.
  void SavePatch(const std::string& patch);
  // Finish and Fail change only a pending rollout, so a rollout gets a single result. Finish, Fail
  // and Retry all append to the audit log.
  void Finish(const AuditedGrade& audited_grade);
  void Fail(const std::string& cause);
  // Changes the status from `error` back to `pending`.
  void Retry();
  // Like Finish, but inside the caller's transaction.
  void FinishWithin(const Transaction& transaction, const AuditedGrade& audited_grade);
  // Drops an unfinished agent's steps, so that it starts from the beginning.
  void DeleteSteps();
  // Drops the exit and the output of an agent's program, so that it runs again. Its replies stay.
  void DeleteProgramExit();

 private:
  struct DeferredWrites {
    std::optional<double> started;
    std::optional<std::string> node;
    std::optional<AgentOutput> work;
    double acted = 0;
  };

  struct LastPhase {
    int64_t number = 0;
    std::string grade;  // As JSON.
  };

  // Commits the deferred writes together with the writes of `write`.
  void Commit(const std::function<void()>& write);
  template <class... T>
  void Write(const char* sql, const T&... parameters);
  void WriteDeferred();
  void WriteAgentOutput(const AgentOutput& work, double acted);
  void WriteResult(const AuditedGrade& audited_grade);

  Database& database_;
  int64_t job_;
  int64_t rollout_;
  DeferredWrites deferred_;
  std::optional<LastPhase> last_phase_;
  TokenPrefixIndex prefixes_;  // Covers only the steps that this object has added.
};

}  // namespace dsec::runner
