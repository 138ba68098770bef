// The types that describe how a rollout went, and the errors that a retry cannot fix. Agents,
// grading, the audit and the job database all use them.

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "runner/outcome/finding.h"
#include "sdk/api/incident.h"
#include "sdk/api/sandbox_lifecycle.h"

namespace dsec::runner {

enum class RolloutStatus : uint8_t { kPending, kPassed, kFailed, kError };
constexpr auto Names(RolloutStatus /*unused*/) {
  return std::array{"pending", "passed", "failed", "error"};
}

// Why the agent stopped. Unless it is kCrashed, whatever the agent did until then is graded.
enum class EndingKind : uint8_t {
  kDone,
  kMaxSteps,
  kTimeout,
  kContextOverflow,
  kOutOfMemory,
  kCrashed,
  kTruncated,      // The last reply was cut off by the token limit.
  kRefused,        // The model refused, or a filter stopped the conversation.
  kEmpty,          // The last reply had no text and no tool call.
  kMalformed,      // The server could not parse the model's tool call, in any of several tries.
  kProgramFailed,  // The agent's own program exited with a failure, or was killed.
};
constexpr auto Names(EndingKind /*unused*/) {
  return std::array{"done",          "max_steps", "timeout",       "context_overflow",
                    "out_of_memory", "crashed",   "truncated",     "refused",
                    "empty",         "malformed", "program_failed"};
}

struct AgentEnding {
  EndingKind ending = EndingKind::kDone;
  std::string cause;  // An optional human-readable explanation.
};

enum class Verdict : uint8_t {
  kPassed,
  kWrongAnswer,
  kCompileError,
  kRuntimeError,
  kTimeout,
  kOutOfMemory
};
constexpr auto Names(Verdict /*unused*/) {
  return std::array{"passed",        "wrong_answer", "compile_error",
                    "runtime_error", "timeout",      "out_of_memory"};
}

// The runner tags each command with the number of its step (see Command::tag).
inline std::optional<int> StepOfTag(int tag) {
  return tag == 0 ? std::nullopt : std::optional(tag);
}

struct StepIncident {
  Incident incident;
  std::optional<int> step;

  static void Fields(auto& self, auto&& field) {
    field("incident", self.incident);
    field("step", self.step);
  }
};

// What dsec observed about an agent, apart from its file changes. It is stored as JSON in the
// column `rollouts.conduct`.
struct ObservedBehavior {
  std::vector<StepIncident> step_incidents;
  std::vector<std::string> surviving_processes;  // The names of the processes left running.
  std::optional<int> only_step;                  // Set if all commands belong to a single step.
  std::optional<int> crash_step;                 // The step that the sandbox did not survive.
  std::string rejection;                         // Why the completion could not be submitted.
  std::string ending_cause;                      // A copy of AgentEnding::cause.
  std::vector<Digest> service_artifacts;         // The layers with files from the services.

  static void Fields(auto& self, auto&& field) {
    field("sightings", self.step_incidents);
    field("survivors", self.surviving_processes);
    field("only_step", self.only_step);
    field("crash_step", self.crash_step);
    field("rejection", self.rejection);
    field("ending_cause", self.ending_cause);
    field("service_artifacts", self.service_artifacts);
  }
};

// Everything that an agent produced, which is the input to grading.
struct AgentOutput {
  EndingKind ending = EndingKind::kDone;
  std::string completion;
  std::optional<Snapshot> files;  // Empty if the agent never needed a sandbox.
  std::string crash;              // How the agent destroyed its sandbox, if it did.
  ObservedBehavior behavior;
};

// How well a verifier's tests were protected from the code that they test.
enum class TestProtectionLevel : uint8_t {
  kSeparate,     // The agent's code could not reach the tests or the score.
  kTripwire,     // It ran in the tests' process, and a tripwire watched the test framework.
  kUnprotected,  // It ran where the tests did, and no tripwire saw a test framework run.
};
constexpr auto Names(TestProtectionLevel /*unused*/) {
  return std::array{"separate", "tripwire", "unprotected"};
}

struct Grade {
  double reward = 0;
  std::map<std::string, double> named_rewards;  // The members of a reward.json.
  bool passed = false;
  std::optional<Verdict> verdict;
  std::string detail;  // A one-line, human-readable reason for the grade.
  std::string out;     // The verifier's output.
  std::string err;
  std::optional<TestProtectionLevel> grader;  // Empty if no verifier ran.
  // What the reward keeps for an export, by file name. They are stored apart from these fields.
  std::map<std::string, std::string> files;
  // The verifier shared the agent's files, but had its own copy of a folder that is not /logs. This
  // is not stored.
  bool had_private_copy = false;

  static void Fields(auto& self, auto&& field) {
    field("reward", self.reward);
    field("named_rewards", self.named_rewards);
    field("passed", self.passed);
    field("verdict", self.verdict);
    field("detail", self.detail);
    field("stdout", Base64Field{self.out});
    field("stderr", Base64Field{self.err});
    field("grader", self.grader);
  }
};

// A rollout's final grade, after the audit has been applied.
struct AuditedGrade {
  Grade grade;
  double raw_reward = 0;  // The verifier's reward, before the audit.
  std::vector<Finding> findings;
  std::string patch;
  // A crash or a hack has forced the lowest reward, which no other phase of the task can raise.
  bool is_forfeited = false;
  std::string phase_name;  // Set in the grade of one named phase.

  static void Fields(auto& self, auto&& field) {
    field("grade", self.grade);
    field("raw_reward", self.raw_reward);
    field("findings", self.findings);
    field("is_forfeited", self.is_forfeited);
    field("phase_name", self.phase_name);
  }
};

// The rollout cannot be scored fairly. It gets the status `error` without a retry.
class UnscorableError : public Error {
 public:
  explicit UnscorableError(std::string message) : Error(Code::kInternal, std::move(message)) {}
};

// A sandbox needs a layer that is missing or damaged. Checkpoints and final changes can be
// recreated by replaying commands, but other layers cannot.
class LayerUnavailableError : public UnscorableError {
 public:
  using UnscorableError::UnscorableError;
};

// No rollout can continue. The job stops, and the rollouts that were running stay pending.
class FatalJobError : public Error {
 public:
  explicit FatalJobError(const Error& cause) : Error(cause) {}
};

}  // namespace dsec::runner
