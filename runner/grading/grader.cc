#include "runner/grading/grader.h"

#include <fmt/format.h>

namespace dsec {
namespace {

constexpr Bytes kVerifierOutput = KiB(64);

// The run timed out or ran out of memory, so nothing that it left counts.
struct CutShort {};

bool EndsWith(const Output& output, std::string_view expected) {
  return Trim(output.omitted == 0 ? output.head : output.tail).ends_with(Trim(expected));
}

Verdict VerdictOfFailure(const ExecResult& result) {
  switch (result.exit) {
    case Exit::kTimedOut:
      return Verdict::kTimeout;
    case Exit::kOutOfMemory:
      return Verdict::kOutOfMemory;
    case Exit::kReturned:
      return Verdict::kWrongAnswer;
    default:
      return Verdict::kRuntimeError;
  }
}

}  // namespace

Grade Grader::Judge(const Assignment& assignment, const Work& work) {
  if (work.ending == Ending::kCrashed) return {.detail = work.crash};
  const auto admission = admitted_.Take();
  Verification verification = Verify(assignment, work, Company::kShared);
  if (verification.starved) verification = Verify(assignment, work, Company::kAlone);
  if (!verification.no_reward) return verification.grade;

  // An error is left out of the mean, so breaking the verifier must not earn one.
  Grade& grade = verification.grade;
  grade.verdict = Verdict::kRuntimeError;
  grade.detail = "the verifier gave no reward: " + verification.no_reward->cause;
  if (WorksUntouched(assignment)) return grade;
  const std::string_view said = Trim(grade.err);
  const std::string_view last_line = said.substr(said.rfind('\n') + 1);
  throw Unscorable(fmt::format(
      "the verifier gives no reward, even on the untouched task: {}{}{:.300}",
      verification.no_reward->cause, last_line.empty() ? "" : "; it said: ", last_line));
}

Grader::Verification Grader::Verify(const Assignment& assignment, const Work& work,
                                    Company company) {
  const Verifier& verifier = manifest_.verifier;
  const std::string nonce = RandomHex(32);
  Bindings bindings = assignment.bindings();
  bindings.completion = work.completion;
  bindings.nonce = nonce;

  Verification verification;
  Grade& grade = verification.grade;
  std::optional<ExecResult> last;
  try {
    const OwnedSandbox sandbox = sandboxes_.ForVerifier(assignment, work.files);
    grade.reward = Score(sandbox, bindings, company, last);
    grade.passed = grade.reward >= verifier.pass_threshold;
  } catch (const CutShort&) {
    grade.reward = 0;
  } catch (const NoReward& none) {
    verification.no_reward = none;
  } catch (const Error& error) {
    if (!IsDoingOfSandbox(error)) throw;
    verification.no_reward = {error.message()};
  }
  if (!last) return verification;

  grade.detail = last->Describe();
  if (verifier.expect && !EndsWith(last->out, verifier.expect->Render(bindings))) {
    if (last->ok()) grade.detail = "its output does not end as 'expect' requires";
    grade.reward = 0;
    grade.passed = false;
  }
  grade.verdict = grade.passed ? Verdict::kPassed : VerdictOfFailure(*last);
  grade.out = last->out.Text();
  grade.err = last->err.Text();
  // The agent's code can starve itself, but gains only one more try by it.
  verification.starved =
      last->exit == Exit::kTimedOut && last->usage.starved > last->usage.wall / 3;
  return verification;
}

double Grader::Score(const Sandbox& sandbox, const Bindings& bindings, Company company,
                     std::optional<ExecResult>& last) {
  const Verifier& verifier = manifest_.verifier;
  for (const auto& [path, content] : verifier.files.Render(bindings)) {
    sandbox.WriteFile(path, content);
  }
  Command command = verifier.run.Render(bindings);
  command.timeout = verifier.timeout;
  command.kill_children = true;
  const size_t expected = verifier.expect ? verifier.expect->Render(bindings).size() : 0;
  command.output_limit =
      std::min(Bytes{kVerifierOutput.count + (2 * expected)}, kLargestOutputLimit);

  const auto run = [&](const Command& each) {
    const auto core = cores_.Take(company == Company::kAlone ? cores_.total() : 1);
    ExecResult result = sandbox.Exec(each);
    last = result;
    if (result.exit == Exit::kTimedOut || result.exit == Exit::kOutOfMemory) throw CutShort();
    return result;
  };
  return verifier.reward->Score({.sandbox = sandbox,
                                 .bindings = bindings,
                                 .command = command,
                                 .carried = verifier.carried,
                                 .run = run});
}

// A verifier that has the completion in its own source may need a real one to run at all, so the
// reference solution gets a try too.
bool Grader::WorksUntouched(const Assignment& assignment) {
  if (const auto known = works_untouched_.find(assignment.task); known != works_untouched_.end()) {
    return known->second;
  }
  const auto works = [&](std::string completion) {
    return !Verify(assignment, {.completion = std::move(completion)}, Company::kShared).no_reward;
  };
  std::string reference;
  if (const auto& solution = manifest_.solution.completion) {
    BestEffort([&] { reference = solution->Render(assignment.bindings()); });
  }
  const bool sound = works("") || (!reference.empty() && works(reference));
  return works_untouched_[assignment.task] = sound;
}

}  // namespace dsec
