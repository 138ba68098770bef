// `dsec show`: prints a rollout's transcript or its patch.

#include <unistd.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/commands/commands.h"
#include "cli/output/job_output.h"
#include "cli/output/terminal.h"
#include "runner/database/results/transcript.h"
#include "runner/model/reply_checks.h"

namespace dsec::cli {
namespace {

struct ShowOptions {
  std::string rollout;
  bool patch = false;
  bool json = false;

  void Declare(CommandLine command) {
    command.Required("rollout", rollout, "A rollout's id, or a task of the newest job");
    command.Flag("--patch", patch, "Print only its changes, for git apply");
    command.Json(json);
  }
};

// Prints `text` with the prefix `first` on its first line and `rest` on the others. The indentation
// keeps an agent's text from being mistaken for a heading of the transcript.
void PrintBlock(std::string_view first, std::string_view rest, std::string_view text) {
  while (text.ends_with('\n')) text.remove_suffix(1);
  if (!text.empty()) Print(std::string(first) + Replace(text, "\n", "\n" + std::string(rest)));
}

void PrintSection(std::string_view heading, std::string_view text) {
  if (Trim(text).empty()) return;
  Print(fmt::format("\n{}", heading));
  PrintBlock("  ", "  ", text);
}

void PrintImages(const std::vector<runner::ModelInputPicture>& images) {
  for (const runner::ModelInputPicture& image : images) {
    Print(fmt::format("  (image) {}, {}", image.media_type, Format(Bytes{image.bytes.size()})));
  }
}

void PrintCall(const runner::ToolCall& call, const runner::TranscriptStep& step) {
  PrintBlock("  (call) ", "  ", call.name + " " + call.arguments);
  for (const runner::ProgramToolResult& result : step.tool_results) {
    if (result.call_id == call.id) PrintBlock("  | ", "  | ", result.text);
  }
}

void PrintStep(const runner::TranscriptStep& step) {
  Print(fmt::format("\nstep {}{}{}", step.step, step.side ? " (side call)" : "",
                    step.abandoned ? " (abandoned)" : ""));
  for (const runner::ProgramMessageToModel& input : step.inputs) {
    if (input.role == "user") PrintBlock("  (user) ", "  > ", input.text);
  }
  if (step.reply) {
    PrintBlock("  (reasoning) ", "  ", step.reply->reasoning.value_or(""));
    PrintBlock("  ", "  ", step.reply->content.value_or(""));
    PrintBlock("  (refusal) ", "  ", step.reply->refusal.value_or(""));
    if (const runner::AgentEnding end = runner::EndingAfter(*step.reply);
        end.ending != runner::EndingKind::kDone) {
      Print(fmt::format("  [this reply is {}]", NameOf(end.ending)));
    }
    // A tool call that ran is printed below as a command, so the calls are listed only if some did
    // not run, or if an agent's program ran them.
    if (step.reply->request || step.reply->tool_calls.size() > step.commands.size()) {
      for (const runner::ToolCall& call : step.reply->tool_calls) PrintCall(call, step);
    }
  }
  for (const runner::TranscriptCommand& command : step.commands) {
    if (command.tool) {
      PrintBlock("  (tool) ", "  > ", *command.tool + " " + command.command);
    } else {
      PrintBlock("  $ ", "  > ", command.command);
    }
    PrintBlock("  | ", "  | ", command.out);
    PrintBlock("  ! ", "  ! ", command.err);
    PrintImages(command.images);
    std::string end =
        command.exit ? ExecResult{.exit = *command.exit, .code = command.code}.Describe() : "";
    if (command.tool && command.exit == Exit::kReturned) end = command.code == 0 ? "done" : "error";
    Print(command.exit ? fmt::format("  [{}, {}]", end, Format(command.time))
                       : "  [the sandbox did not survive this]");
  }
}

void PrintTranscript(const runner::Transcript& transcript) {
  const runner::RolloutResult& result = transcript.result;
  Print(fmt::format("rollout {}: task {}, sample {}", result.rollout, result.task, result.sample));
  if (result.parent) {
    Print(
        fmt::format("forked from {} after step {}", *result.parent, result.fork_step.value_or(0)));
  }
  PrintSection("prompt", transcript.prompt);
  PrintImages(transcript.prompt_images);
  for (const runner::TranscriptStep& step : transcript.steps) PrintStep(step);
  PrintSection("completion", transcript.completion);
  PrintSection("changes", transcript.patch);
  PrintSection("verifier output", transcript.verifier_out);
  PrintSection("verifier errors", transcript.verifier_err);
  PrintSection("faults", fmt::format("{}", fmt::join(transcript.faults, "\n")));
  std::string findings;
  for (const runner::Finding& finding : result.findings)
    findings += DescribeFinding(finding) + "\n";
  PrintSection("findings", findings);
  PrintSection("named rewards", DescribeNamedRewards(result.rewards));
  const std::string note = DescribeResultNotes(result);
  Print(fmt::format("\n{}, reward {}{}", NameOf(result.status), FormatReward(result.reward),
                    note.empty() ? "" : " (" + note + ")"));
}

int ShowRollout(const ShowOptions& options) {
  runner::JobDatabase jobs(Home::FromEnvironment());
  const runner::Transcript transcript =
      runner::ReadTranscript(jobs.database(), runner::FindRollout(jobs, options.rollout),
                             options.json ? runner::PromptTokenIdInclusion::kInclude
                                          : runner::PromptTokenIdInclusion::kLeaveOut);
  if (options.patch) {
    PrintBytes(STDOUT_FILENO,
               isatty(STDOUT_FILENO) != 0 ? EscapeForTerminal(transcript.patch) : transcript.patch);
  } else {
    options.json ? PrintJson(transcript) : PrintTranscript(transcript);
  }
  return kExitDone;
}

}  // namespace

void AddShowCommand(CommandLine dsec) {
  dsec.Add("show", "Print a rollout's transcript", "dsec show 4f2a-17", ShowRollout);
}

}  // namespace dsec::cli
