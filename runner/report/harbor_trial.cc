#include "runner/report/harbor_trial.h"

#include <algorithm>
#include <cctype>
#include <set>

#include <nlohmann/json.hpp>

#include "base/net/url.h"
#include "runner/database/results/timeline.h"
#include "runner/report/atif.h"
#include "runner/report/harbor_statistics.h"

namespace dsec::runner {
namespace {

// A task's id can be any text. The result is safe as a file name and in a URL, but is not unique.
std::string TaskIdAsFileName(const std::string& id) {
  constexpr size_t kLongest = 32;  // As in the names of Harbor's own trials.
  std::string name = id.empty() ? "_" : id.substr(0, kLongest);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  if (name.front() == '-') name.front() = '_';
  return name;
}

// Harbor uses a step's name as a folder's, and refuses the characters that Windows does. It also
// refuses names that differ only in letter case, so `taken` has the earlier names in lower case.
std::string HarborStepName(std::string name, std::set<std::string>& taken) {
  std::ranges::replace_if(
      name,
      [](char c) {
        return std::iscntrl(static_cast<unsigned char>(c)) != 0 ||
               Contains(R"(<>:"/\|?*)", std::string_view(&c, 1));
      },
      '_');
  if (name.ends_with('.') || name.ends_with(' ')) name.back() = '_';
  while (name.empty() || !taken.insert(Lower(name)).second) name += '_';
  return name;
}

Json HarborTiming(double started, double finished) {
  return {{"started_at", IsoTime(started)}, {"finished_at", IsoTime(finished)}};
}

// Returns the `verifier_result`.
Json WriteHarborVerifierFolder(const std::map<std::string, double>& rewards, const std::string& out,
                               const std::string& err, const OutputFolder& parent) {
  const OutputFolder folder = parent.AddFolder("verifier");
  if (rewards.size() == 1) {
    folder.AddFile("reward.txt", Dump(rewards.begin()->second) + "\n");
  } else {
    folder.AddFile("reward.json", DumpAsAscii(rewards));
  }
  folder.AddFile("test-stdout.txt", out);
  if (!err.empty()) folder.AddFile("test-stderr.txt", err);
  return {{"rewards", rewards}};
}

// The part of a transcript that comes after `first` steps, up to step `last`, without a prompt.
Transcript TranscriptOfPhase(const Transcript& whole, size_t first, size_t last) {
  Transcript part{.result = whole.result, .tool_definitions = whole.tool_definitions};
  HarborUsage usage;
  for (size_t step = first; step < std::min(last, whole.steps.size()); ++step) {
    const std::optional<ModelReply>& reply = part.steps.emplace_back(whole.steps[step]).reply;
    if (reply) usage.Add(HarborUsage::Of(*reply));
  }
  part.result.prompt_tokens = usage.input_tokens;
  part.result.cached_tokens = usage.cache_tokens;
  part.result.completion_tokens = usage.output_tokens;
  part.result.cost = usage.cost;
  return part;
}

}  // namespace

WrittenHarborTrial HarborTrialWriter::Write(const Transcript& transcript,
                                            const OutputFolder& job_folder) const {
  const RolloutResult& rollout = transcript.result;
  const std::string name = TaskIdAsFileName(rollout.task) + "__" + rollout.rollout;
  const OutputFolder folder = job_folder.AddFolder(name);

  const TaskRowAndSample row = RolloutLog(database_, job_, rollout.number).ReadTaskRow(manifest_);
  std::string task_path = TaskIdAsFileName(rollout.task);
  if (const auto field = manifest_.tasks.location_field) {
    task_path = row.fields->value(std::string(*field), task_path);
  }
  // A task whose environment was never built may have no digest.
  const Digest digest = rollout.task_digest ? *rollout.task_digest : DigestOf(Dump(*row.fields));
  const Json config = config_.TrialConfig(name, task_path);
  folder.AddFile("config.json", DumpAsAscii(config));
  folder.AddFile("lock.json", DumpAsAscii(config_.TrialLock(rollout.task, task_path, digest)));
  WriteTrajectory(transcript, folder);

  const RolloutTimestamps times = ReadRolloutTimes(database_, job_, rollout.number);
  const double finished = times.finished.value_or(job_.created);
  Json result = {{"id", config_.TrialUuid(rollout.number)},
                 {"task_name", rollout.task},
                 {"trial_name", name},
                 {"trial_uri", "file://" + EscapeUrlPath(folder.path().native())},
                 {"task_id", {{"path", task_path}}},
                 {"source", config_.dataset()},
                 {"task_checksum", HexOf(digest)},
                 {"config", config},
                 {"agent_info", config_.AgentInfo()},
                 {"started_at", times.started ? Json(IsoTime(*times.started)) : Json()},
                 {"finished_at", IsoTime(finished)},
                 {"step_results", WriteSteps(transcript, folder)}};
  WriteJson(result["agent_result"], HarborUsage::Of(rollout));
  WriteJson(result["agent_result"]["metadata"]["dsec"], rollout);
  // With steps, the agent and the verifier take turns. In a regrade, the agent did not run.
  if (result["step_results"].is_null() && times.started && times.agent_ended &&
      *times.started <= *times.agent_ended) {
    result["agent_execution"] = HarborTiming(*times.started, *times.agent_ended);
    result["verifier"] = HarborTiming(*times.agent_ended, finished);
  }
  if (rollout.reward) {
    result["verifier_result"] =
        WriteHarborVerifierFolder(HarborRewards(*rollout.reward, rollout.rewards),
                                  transcript.verifier_out, transcript.verifier_err, folder);
  } else {
    const std::string message = rollout.error.value_or("");
    folder.AddFile("exception.txt", message + "\n");
    result["exception_info"] = {{"exception_type", kHarborExceptionType},
                                {"exception_message", message},
                                {"exception_traceback", ""},
                                {"occurred_at", IsoTime(finished)}};
  }
  folder.AddFile("result.json", DumpAsAscii(result));
  return {name, finished};
}

Json HarborTrialWriter::WriteSteps(const Transcript& transcript, const OutputFolder& trial) const {
  RolloutLog log(database_, job_, transcript.result.number);
  const std::vector<CompletedPhase> phases = log.ReadCompletedPhases();
  if (phases.empty()) return nullptr;
  // The prompts of later phases come from the task, which may need variables of the host.
  std::optional<RolloutAssignment> assignment;
  Succeeds([&] { assignment = log.ReadAssignment(manifest_); });

  const OutputFolder steps_folder = trial.AddFolder("steps");
  Json results = Json::array();
  std::set<std::string> names;
  for (size_t number = 0; number < phases.size(); ++number) {
    const CompletedPhase& phase = phases[number];
    const std::string name = HarborStepName(phase.grade.phase_name, names);
    const OutputFolder folder = steps_folder.AddFolder(name);

    const int first = number == 0 ? 0 : phases[number - 1].end.steps;
    Transcript part = TranscriptOfPhase(transcript, first, phase.end.steps);
    if (number == 0) {
      part.prompt = transcript.prompt;
      part.prompt_images = transcript.prompt_images;
    } else if (assignment) {
      part.prompt = assignment->InPhase(number).task->phase.RenderPrompt(assignment->bindings());
      // The whole transcript has this prompt as an input of the phase's first step.
      if (!part.steps.empty() && !manifest_.agent->traits().program) part.steps[0].inputs.clear();
    }
    if (number == 0 || assignment) WriteTrajectory(part, folder);

    const Grade& grade = phase.grade.grade;
    Json result = {{"step_name", name}};
    WriteJson(result["agent_result"], HarborUsage::Of(part.result));
    result["verifier_result"] = WriteHarborVerifierFolder(
        HarborRewards(grade.reward, grade.named_rewards), grade.out, grade.err, folder);
    results.push_back(std::move(result));
  }
  return results;
}

void HarborTrialWriter::WriteTrajectory(const Transcript& transcript,
                                        const OutputFolder& parent) const {
  parent.AddFolder("agent").AddFile("trajectory.json", ToAtif(manifest_, transcript));
}

}  // namespace dsec::runner
