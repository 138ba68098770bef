#include "runner/database/rollout_log.h"

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "runner/database/audit_log.h"
#include "runner/database/verifier_files.h"

// In these statements ?1 is the job and ?2 the rollout.
#define DSEC_THIS_ROLLOUT " WHERE job = ?1 AND rollout = ?2"
#define DSEC_LATEST_ATTEMPT \
  DSEC_THIS_ROLLOUT " AND attempt = (SELECT max(attempt) FROM attempts" DSEC_THIS_ROLLOUT ")"

namespace dsec::runner {
namespace {

template <class T>
std::optional<T> FromNullableJson(const std::optional<std::string>& text) {
  return text ? std::optional(FromJson<T>(*text)) : std::nullopt;
}

template <class T>
std::optional<std::string> ToNullableJson(const std::optional<T>& value) {
  return value ? std::optional(ToJson(*value)) : std::nullopt;
}

}  // namespace

RolloutAssignment RolloutAssignment::InPhase(size_t number) const {
  RolloutAssignment later = *this;
  if (number == 0) return later;
  later.phase_number = number;
  later.task = {task, &task->later_phases.at(number - 1)};
  later.layers = layers.later_phases.at(number - 1);
  return later;
}

void RolloutLog::Commit(const std::function<void()>& write) {
  Transaction transaction(database_);
  WriteDeferred();
  write();
  transaction.Commit();
  deferred_ = {};
}

void RolloutLog::CommitDeferred() {
  Commit([] {});
}

// Runs one statement with the job as ?1, the rollout as ?2, and `parameters` after them.
template <class... T>
void RolloutLog::Write(const char* sql, const T&... parameters) {
  const auto run = [&] { database_.Run(sql, job_, rollout_, parameters...); };
  deferred_.started || deferred_.node ? Commit(run) : run();
}

void RolloutLog::WriteDeferred() {
  if (deferred_.started) {
    database_.Run(
        "INSERT INTO attempts (job, rollout, attempt, started, node) VALUES (?, ?, 1, ?, ?)", job_,
        rollout_, deferred_.started, deferred_.node);
  } else if (deferred_.node) {
    database_.Run("UPDATE attempts SET node = ?3" DSEC_LATEST_ATTEMPT " AND node IS NULL", job_,
                  rollout_, deferred_.node);
  }
  if (deferred_.work) WriteAgentOutput(*deferred_.work, deferred_.acted);
}

RolloutAssignment RolloutLog::ReadAssignment(const Manifest& manifest) {
  Rows rows = database_.Query(
      "SELECT task, sample, digest, layers, fields, completion, "
      "ending IS NULL AND parent IS NULL AND NOT EXISTS (SELECT 1 FROM attempts" DSEC_THIS_ROLLOUT
      ") "
      "FROM rollouts JOIN tasks USING (job, task) JOIN images USING (job, env)" DSEC_THIS_ROLLOUT,
      job_, rollout_);
  if (!rows.Next()) {
    throw Error(Code::kNotFound, "the job has no rollout " + std::to_string(rollout_));
  }
  RolloutAssignment assignment{.rollout = rollout_, .manifest = &manifest};
  std::string_view layers;
  std::string_view fields;
  rows.Into(assignment.task_number, assignment.sample, assignment.image, layers, fields,
            assignment.given_completion, assignment.is_fresh);
  assignment.row = std::make_shared<const Json>(manifest.tasks.Decode(ParseJson(fields)));
  assignment.layers = FromJson<TaskExtraLayers>(layers);
  assignment.has_solution_files = manifest.agent->traits().applies_solution;
  assignment.task = std::make_shared<const Task>(manifest.tasks.TaskOf(*assignment.row));
  return assignment;
}

TaskRowAndSample RolloutLog::ReadTaskRow(const Manifest& manifest) {
  Rows rows = database_.Query(
      "SELECT sample, fields FROM rollouts JOIN tasks USING (job, task)" DSEC_THIS_ROLLOUT, job_,
      rollout_);
  int sample = 0;
  std::string_view fields;
  if (rows.Next()) rows.Into(sample, fields);
  return {std::make_shared<const Json>(manifest.tasks.Decode(ParseJson(fields))), sample};
}

std::string RolloutLog::ReadPrompt(const Manifest& manifest) {
  return manifest.tasks.common.phase.prompt.Render(ReadTaskRow(manifest).bindings());
}

std::string RolloutLog::ReadEnvironmentKey() {
  return database_
      .Value<std::string>("SELECT env FROM rollouts JOIN tasks USING (job, task)" DSEC_THIS_ROLLOUT,
                          job_, rollout_)
      .value_or("");
}

void RolloutLog::SubmitCompletion(const std::string& completion) {
  Write("UPDATE rollouts SET completion = ?3" DSEC_THIS_ROLLOUT
        " AND completion IS NULL AND status = 'pending'",
        completion);
}

std::optional<std::string> RolloutLog::SubmittedCompletion() {
  return database_.Value<std::string>("SELECT completion FROM rollouts" DSEC_THIS_ROLLOUT, job_,
                                      rollout_);
}

std::optional<SandboxId> RolloutLog::LiveSandbox() {
  return database_.Value<SandboxId>(
      "SELECT sandbox FROM attempts" DSEC_LATEST_ATTEMPT " AND error IS NULL", job_, rollout_);
}

int RolloutLog::CountSandboxes() {
  return database_
      .Value<int>("SELECT count(sandbox) FROM attempts" DSEC_THIS_ROLLOUT, job_, rollout_)
      .value_or(0);
}

void RolloutLog::BeginAttempt() {
  Write(
      "INSERT INTO attempts (job, rollout, attempt, started) "
      "SELECT ?1, ?2, coalesce(max(attempt), 0) + 1, ?3 FROM attempts" DSEC_THIS_ROLLOUT,
      UnixTime());
}

void RolloutLog::BeginDeferredAttempt() { deferred_.started = UnixTime(); }

void RolloutLog::RecordNode(const std::string& node) {
  if (!deferred_.node) deferred_.node = node;
}

void RolloutLog::RecordSandbox(const SandboxId& sandbox, std::optional<int> replayed) {
  Write("UPDATE attempts SET sandbox = ?3, replayed = ?4" DSEC_LATEST_ATTEMPT, sandbox, replayed);
}

void RolloutLog::FailAttempt(const std::string& cause) {
  Write("UPDATE attempts SET error = ?3" DSEC_LATEST_ATTEMPT, cause);
}

std::optional<LoggedModelTurn> RolloutLog::Step(int number) {
  Rows rows = database_.Query(
      "SELECT seconds, time, prefix_step, prefix_length, reply FROM steps" DSEC_THIS_ROLLOUT
      " AND step = ?3",
      job_, rollout_, number);
  if (!rows.Next()) return std::nullopt;
  LoggedModelTurn step;
  std::optional<std::string> reply;
  rows.Into(step.time, step.recorded, step.prefix.step, step.prefix.length, reply);
  step.reply = FromNullableJson<ModelReply>(reply);
  return step;
}

void RolloutLog::AddStep(int number, LoggedModelTurn step) {
  std::optional<ModelReply>& reply = step.reply;
  SharedPrefix prefix;
  if (reply && reply->prompt_token_ids) {
    std::vector<int64_t>& ids = *reply->prompt_token_ids;
    prefix = prefixes_.Add(number, ids);
    ids.erase(ids.begin(), ids.begin() + prefix.length);
  }
  try {
    Write("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", number, UnixTime(),
          step.time, reply ? reply->prompt_tokens : std::nullopt,
          reply ? reply->completion_tokens : std::nullopt, ToNullableJson(reply), prefix.step,
          prefix.length, reply ? reply->raw_response : std::nullopt,
          reply ? reply->cached_tokens : std::nullopt,
          reply ? reply->reasoning_tokens : std::nullopt, reply ? reply->cost : std::nullopt);
  } catch (const Error&) {
    prefixes_ = {};  // No later step may refer to the ids that were not written.
    throw;
  }
}

void RolloutLog::UpdateRelayedRequest(int step, const RelayedRequest& request) {
  Write("UPDATE steps SET reply = json_set(reply, '$.request', json(?4))" DSEC_THIS_ROLLOUT
        " AND step = ?3",
        step, ToJson(request));
}

bool RolloutLog::HasModelReply() {
  return database_
      .Value<int>("SELECT 1 FROM steps" DSEC_THIS_ROLLOUT
                  " AND reply IS NOT NULL AND json_extract(reply, '$.request.abandoned') IS NOT 1",
                  job_, rollout_)
      .has_value();
}

int RolloutLog::CountReplies() {
  return database_
      .Value<int>("SELECT count(*) FROM steps" DSEC_THIS_ROLLOUT " AND reply IS NOT NULL", job_,
                  rollout_)
      .value_or(0);
}

std::vector<int64_t> RolloutLog::PromptTokenIdsOf(int step) {
  std::vector<LoggedModelTurn> chain = {Step(step).value()};
  while (chain.back().prefix.length > 0) chain.push_back(Step(chain.back().prefix.step).value());
  std::vector<int64_t> ids;
  for (; !chain.empty(); chain.pop_back()) {
    ids.resize(chain.back().prefix.length);
    if (const auto& own = chain.back().reply.value().prompt_token_ids) {
      ids.insert(ids.end(), own->begin(), own->end());
    }
  }
  return ids;
}

std::deque<LoggedCommand> RolloutLog::CommandsOfStep(int step) {
  std::deque<LoggedCommand> commands;
  for (const int number : ReadColumn<int>(database_.Query(
           "SELECT command FROM commands" DSEC_THIS_ROLLOUT " AND step = ?3 ORDER BY command", job_,
           rollout_, step))) {
    if (std::optional<LoggedCommand> logged = CommandAt(number)) {
      commands.push_back(std::move(*logged));
    }
  }
  return commands;
}

std::optional<LoggedCommand> RolloutLog::CommandAt(int number) {
  Rows rows = database_.Query(
      "SELECT step, request, exit, code, seconds, session_ended, incidents, stdout, stderr FROM "
      "commands" DSEC_THIS_ROLLOUT " AND command = ?3",
      job_, rollout_, number);
  if (!rows.Next()) return std::nullopt;
  LoggedCommand logged;
  std::string_view request;
  std::string_view incidents;
  std::optional<Exit> exit;
  ExecResult result;
  rows.Into(logged.step, request, exit, result.code, result.usage.wall, result.session_ended,
            incidents, result.out.head, result.err.head);
  result.incidents = FromJson<std::vector<Incident>>(incidents);
  logged.command = FromJson<Command>(request);
  result.exit = exit.value_or(result.exit);
  if (exit) logged.result = std::move(result);
  return logged;
}

void RolloutLog::AddCommand(int number, const LoggedCommand& command) {
  const ExecResult result = command.result.value_or(ExecResult());
  Write("INSERT INTO commands VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", number, command.step,
        command.result ? std::optional(result.exit) : std::nullopt, result.code, result.usage.wall,
        result.session_ended, ToJson(result.incidents), ToJson(command.command),
        Base64Field{result.out.head}, Base64Field{result.err.head});
}

int RolloutLog::CountCommands() {
  return database_.Value<int>("SELECT count(*) FROM commands" DSEC_THIS_ROLLOUT, job_, rollout_)
      .value_or(0);
}

int64_t RolloutLog::Progress() {
  return database_
      .Value<int64_t>("SELECT (SELECT count(*) FROM steps" DSEC_THIS_ROLLOUT
                      ") + (SELECT count(*) FROM commands" DSEC_THIS_ROLLOUT ")",
                      job_, rollout_)
      .value_or(0);
}

std::optional<Checkpoint> RolloutLog::LatestCheckpoint() {
  return FromNullableJson<Checkpoint>(database_.Value<std::string>(
      "SELECT checkpoint FROM rollouts" DSEC_THIS_ROLLOUT, job_, rollout_));
}

void RolloutLog::SaveCheckpoint(const Checkpoint& checkpoint) {
  Write("UPDATE rollouts SET checkpoint = ?3" DSEC_THIS_ROLLOUT, ToJson(checkpoint));
}

std::vector<CompletedPhase> RolloutLog::ReadCompletedPhases() {
  Rows rows = database_.Query("SELECT steps, commands, grade FROM phases" DSEC_THIS_ROLLOUT
                              " ORDER BY phase",
                              job_, rollout_);
  std::vector<CompletedPhase> phases;
  while (rows.Next()) {
    CompletedPhase& phase = phases.emplace_back();
    std::string_view grade;
    rows.Into(phase.end.steps, phase.end.commands, grade);
    phase.grade = FromJson<AuditedGrade>(grade);
  }
  return phases;
}

void RolloutLog::AddCompletedPhase(size_t number, const CompletedPhase& phase) {
  Write("INSERT INTO phases VALUES (?, ?, ?, ?, ?, ?)", static_cast<int64_t>(number),
        phase.end.steps, phase.end.commands, ToJson(phase.grade));
}

void RolloutLog::SetGradeOfLastPhase(size_t number, const AuditedGrade& grade) {
  last_phase_ = LastPhase{static_cast<int64_t>(number), ToJson(grade)};
}

std::optional<AgentOutput> RolloutLog::ReadAgentOutput() {
  Rows rows = database_.Query(
      "SELECT ending, completion, files, detail, conduct FROM rollouts" DSEC_THIS_ROLLOUT
      " AND ending IS NOT NULL",
      job_, rollout_);
  if (!rows.Next()) return std::nullopt;
  AgentOutput work;
  std::optional<std::string> files;
  std::string_view behavior;
  rows.Into(work.ending, work.completion, files, work.crash, behavior);
  work.behavior = FromJson<ObservedBehavior>(behavior);
  work.files = FromNullableJson<Snapshot>(files);
  return work;
}

void RolloutLog::SaveAgentOutput(const AgentOutput& work) {
  if (is_deferred()) {
    deferred_.work = work;
    deferred_.acted = UnixTime();
  } else {
    Commit([&] { WriteAgentOutput(work, UnixTime()); });
  }
}

void RolloutLog::WriteAgentOutput(const AgentOutput& work, double acted) {
  database_.Run(
      "UPDATE rollouts SET ending = ?3, completion = ?4, files = ?5, detail = ?6, "
      "conduct = ?7, acted = ?8, checkpoint = NULL" DSEC_THIS_ROLLOUT,
      job_, rollout_, work.ending, work.completion, ToNullableJson(work.files), work.crash,
      ToJson(work.behavior), acted);
}

void RolloutLog::SavePatch(const std::string& patch) {
  Write("UPDATE rollouts SET patch = ?3" DSEC_THIS_ROLLOUT " AND status = 'pending'",
        Base64Field{patch});
}

void RolloutLog::Finish(const AuditedGrade& audited_grade) {
  Commit([&] { WriteResult(audited_grade); });
}

void RolloutLog::FinishWithin(const Transaction& /*transaction*/,
                              const AuditedGrade& audited_grade) {
  WriteDeferred();
  WriteResult(audited_grade);
}

void RolloutLog::WriteResult(const AuditedGrade& audited_grade) {
  const Grade& grade = audited_grade.grade;
  const std::optional<std::string> named_rewards =
      grade.named_rewards.empty() ? std::nullopt : std::optional(ToJson(grade.named_rewards));
  if (database_.Run("UPDATE rollouts SET status = ?3, reward = ?4, raw_reward = ?5, verdict = ?6, "
                    "finished = ?7, detail = ?8, stdout = ?9, stderr = ?10, patch = ?11, "
                    "rewards = ?12, grader = ?13" DSEC_THIS_ROLLOUT " AND status = 'pending'",
                    job_, rollout_, grade.passed ? RolloutStatus::kPassed : RolloutStatus::kFailed,
                    grade.reward, audited_grade.raw_reward, grade.verdict, UnixTime(), grade.detail,
                    Base64Field{grade.out}, Base64Field{grade.err},
                    Base64Field{audited_grade.patch}, named_rewards, grade.grader) == 0) {
    return;
  }
  AddVerifierFiles(database_, job_, rollout_, grade.files);
  if (last_phase_) {
    database_.Run(
        "INSERT INTO phases VALUES (?1, ?2, ?3, (SELECT count(*) FROM steps" DSEC_THIS_ROLLOUT
        "), (SELECT count(*) FROM commands" DSEC_THIS_ROLLOUT "), ?4)",
        job_, rollout_, last_phase_->number, last_phase_->grade);
  }
  AuditLog audit(database_, job_);
  for (const Finding& finding : audited_grade.findings) audit.AddFinding(rollout_, finding);
  audit.AddResult(rollout_);
}

void RolloutLog::Fail(const std::string& cause) {
  LogError("the rollout cannot be scored: " + cause);
  Commit([&] {
    if (database_.Run(
            "UPDATE rollouts SET status = 'error', error = ?3, finished = ?4" DSEC_THIS_ROLLOUT
            " AND status = 'pending'",
            job_, rollout_, cause, UnixTime()) > 0) {
      AuditLog(database_, job_).AddResult(rollout_);
    }
  });
}

void RolloutLog::Retry() {
  Transaction transaction(database_);
  database_.Run(
      "UPDATE rollouts SET status = 'pending', error = NULL, finished = NULL" DSEC_THIS_ROLLOUT
      " AND status = 'error'",
      job_, rollout_);
  AuditLog(database_, job_).AddResult(rollout_);
  transaction.Commit();
}

void RolloutLog::DeleteProgramExit() {
  Commit([&] {
    for (const char* statement :
         {"DELETE FROM steps" DSEC_THIS_ROLLOUT " AND reply IS NULL",
          "DELETE FROM commands" DSEC_THIS_ROLLOUT, "DELETE FROM phases" DSEC_THIS_ROLLOUT,
          "UPDATE rollouts SET ending = NULL, completion = NULL, files = NULL, detail = '', "
          "conduct = NULL, acted = NULL" DSEC_THIS_ROLLOUT}) {
      database_.Run(statement, job_, rollout_);
    }
  });
}

void RolloutLog::DeleteSteps() {
  if (ReadAgentOutput()) return;
  Transaction transaction(database_);
  for (const char* statement :
       {"DELETE FROM steps" DSEC_THIS_ROLLOUT, "DELETE FROM commands" DSEC_THIS_ROLLOUT,
        "DELETE FROM phases" DSEC_THIS_ROLLOUT,
        "UPDATE attempts SET sandbox = NULL" DSEC_THIS_ROLLOUT}) {
    database_.Run(statement, job_, rollout_);
  }
  transaction.Commit();
}

}  // namespace dsec::runner
