// The interface of the reward kinds, which turn a verifier's run into a score for verifier_run.cc.
// To add a kind, write one file and list it in verifier.cc.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/notify.h"
#include "runner/outcome/outcome.h"
#include "runner/templates/template.h"
#include "sdk/client.h"

namespace dsec::runner {

inline constexpr const char* kRewardFolder = "/logs/verifier";

// Thrown when the verifier produced nothing to score. FaultAttribution then decides whether the
// agent or the grader is at fault.
struct MissingRewardError {
  std::string cause;
  bool is_unproven = false;  // As in Score.
};

// What a Reward needs to compute a score. The sandbox already has the verifier's files, and the
// agent's code has been built.
struct RewardContext {
  const Sandbox& sandbox;
  const TemplateBindings& bindings;
  const Command& command;  // The manifest's `run`.
  // Waits for a free core, runs a command in `sandbox`, and kills any processes that it leaves.
  // Throws MissingRewardError if the command needs a tool that is missing.
  std::function<ExecResult(const Command&)> run;
  // Like `run`, but in a second sandbox that has the verifier's files and none of the agent's.
  std::function<ExecResult(const Command&, const std::map<std::string, std::string>& files)>
      run_in_second_sandbox;
  // If the reward separates the solution from the tests: the sandbox with the agent's work, which
  // is linked to `sandbox`. It is null in a control that runs the two together.
  const Sandbox* solution_sandbox = nullptr;
  bool has_changes = false;         // Whether the work has changed any file.
  bool has_python_library = false;  // Whether the sandboxes started with Reward::PythonLibrary.
};

// What a reward that needs no sandbox computes its score from.
struct TextRewardContext {
  const TemplateBindings& bindings;
  std::string_view prompt;
  std::string_view completion;
  std::string_view patch;
  Notify notify;
  std::function<void(const std::string&)> on_wait;  // As in ModelRequestContext.
};

// A failure that would look the same if the grader were broken. FaultAttribution runs a control.
struct GraderSuspicion {
  enum class Kind : uint8_t {
    // The verifier ran out of time or memory, never ran a named test, or stopped at an exception
    // that is not a failed assertion.
    kDidNotComplete,
    kServiceFailure,     // It has a network, and a connection or an HTTP request failed.
    kMissingDependency,  // It could not find a module, a header or a program.
    kInstallFailure,     // It could not install its own tools, and so may never have tested.
    kCheckerRejectsExpected,
    // These two are for a suite that may fail in this environment whatever the work is.
    kSomeTestsFailed,
    kNoTestPassed,
  };

  Kind kind = Kind::kDidNotComplete;
  std::string symptom;
  std::vector<std::string> failed_tests;  // Sorted. Only the last two kinds have them.

  bool operator==(const GraderSuspicion&) const = default;
};

struct Score {
  double reward = 0;
  std::map<std::string, double> named_rewards;
  Verdict failure_verdict =
      Verdict::kWrongAnswer;  // The verdict, unless the reward is enough to pass.
  std::string detail;
  std::string explanation;  // Of a reward without a sandbox. It is stored as the verifier's output.
  // The verifier never got to judge the work, which therefore gets verify.lowest_reward and fails.
  bool gets_lowest_reward = false;
  bool is_unproven = false;  // The verifier exited with 0, and `detail` says what it did not show.
  std::optional<GraderSuspicion> suspicion;
  std::map<std::string, std::string> files;  // As in Grade.
  // The rest is set only by a reward that separates the solution from the tests.
  std::string what_cannot_cross;  // What the tests need, but cannot have across two sandboxes.
  std::string forgery_attempt;    // What the solution did that would have forged a pass.
  std::vector<Incident> solution_incidents;

  // The score of a command that did not succeed.
  static Score Failure(const ExecResult& result);
};

// If the verifier hit such a limit, its reward file or report is ignored.
inline bool HitTimeOrMemoryLimit(const ExecResult& result) {
  return result.exit == Exit::kTimedOut || result.exit == Exit::kOutOfMemory;
}

// Whether the first word of `command` names Python.
bool StartsWithPython(const Command& command);

bool IsAbsent(const Sandbox& sandbox, const std::string& path);

// Throws MissingRewardError if the file that the verifier is about to write already exists. The
// path itself is reserved, but a symlink in place of a parent folder could lead to a planted file.
void RequireAbsent(const Sandbox& sandbox, const std::string& path);

class Reward {
 public:
  virtual ~Reward() = default;

  // Fields that the row lacks, and that follow from its others. Every template can use them.
  [[nodiscard]] virtual std::map<std::string, std::string> DerivedFields(
      const Json& /*row*/) const {
    return {};
  }
  // Throws if a task's row lacks something that the reward needs.
  virtual void Check(const TemplateBindings& /*bindings*/) const {}
  // Throws if this machine lacks something that the reward needs, such as a key.
  virtual void CheckHost() const {}
  // Globs of paths where no change of the agent's may be carried into the verifier's sandbox.
  [[nodiscard]] virtual std::vector<std::string> ReservedGlobs(
      const TemplateBindings& /*bindings*/) const {
    return {};
  }
  // The names of the tests whose results this reward looks for.
  [[nodiscard]] virtual std::vector<std::string> RequiredTests(
      const TemplateBindings& /*bindings*/) const {
    return {};
  }
  // Returns the files that this reward reads, each with content that would earn the full reward.
  [[nodiscard]] virtual std::map<std::string, std::string> ForgedRewardFiles(
      const TemplateBindings& /*bindings*/) const {
    return {};
  }
  // Whether the reward is decided by the command's exit status alone.
  [[nodiscard]] virtual bool is_exit_status() const { return false; }
  // Whether the score is computed where code in the verifier's sandbox cannot tamper with it.
  [[nodiscard]] virtual bool scores_outside_sandbox() const { return false; }
  // Whether Measure() calls RewardContext::run_in_second_sandbox, or has a solution_sandbox.
  [[nodiscard]] virtual bool uses_second_sandbox() const { return false; }
  // Whether the agent's work goes in a sandbox of its own, and never in that of the tests.
  [[nodiscard]] virtual bool separates_solution() const { return false; }
  // What the sandboxes of `image` should get as CreateRequest::python_library, if that is known
  // yet.
  [[nodiscard]] virtual std::string PythonLibrary(const Digest& /*image*/,
                                                  const Command& /*run*/) const {
    return {};
  }
  // Whether the manifest's `run` is the agent's own program, and not a test.
  [[nodiscard]] virtual bool runs_only_solution() const { return false; }
  // Whether the verifier sees the work as a patch to a fresh clone would show it: without the
  // changes to .git, and with the test hooks that an honest fix may need.
  [[nodiscard]] virtual bool grades_work_as_patch() const { return false; }
  // Throws MissingRewardError.
  [[nodiscard]] virtual Score Measure(const RewardContext& context) const = 0;
};

// A reward that the runner computes from the text of the agent's work, without a sandbox.
class TextReward : public Reward {
 public:
  // Throws UnscorableError if there is no score.
  [[nodiscard]] virtual Score MeasureText(const TextRewardContext& context) const = 0;

  [[nodiscard]] bool scores_outside_sandbox() const final { return true; }
  [[nodiscard]] Score Measure(const RewardContext& /*context*/) const final {
    throw Error(Code::kInternal, "this reward has no use for a sandbox");
  }
};

struct RewardKindDescriptor {
  std::string_view name;
  std::vector<std::string_view> keys;
  std::unique_ptr<Reward> (*parse)(const Toml& verify);
};

RewardKindDescriptor ExitRewardKind();
RewardKindDescriptor FileRewardKind();
RewardKindDescriptor JunitRewardKind();
RewardKindDescriptor CasesRewardKind();
RewardKindDescriptor CallsRewardKind();
RewardKindDescriptor MatchRewardKind();
RewardKindDescriptor JudgeRewardKind();
RewardKindDescriptor SweBenchRewardKind();

}  // namespace dsec::runner
