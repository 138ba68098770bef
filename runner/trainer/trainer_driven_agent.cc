#include "runner/trainer/trainer_driven_agent.h"

#include <fmt/format.h>

#include "base/defer.h"

namespace dsec::runner {
namespace {

UnscorableError AbortedError() {
  return UnscorableError(fmt::format("{}it was aborted", kTrainerGaveUpPrefix));
}

void RunTrainerStep(const ModelReply& reply, const ToolSet& tools, RolloutContext& context) {
  const TrainerStepOptions options = reply.trainer.value_or(TrainerStepOptions());
  const auto run = [&](Command command, CommandLimits limits) {
    if (options.has_command) command.input = options.input;
    if (options.timeout) limits.timeout = options.timeout;
    return context.RunWithLimits(std::move(command), limits);
  };
  const ToolSet& callable = options.has_command ? BashOnlyToolSet() : tools;
  for (const ToolCall& call : reply.tool_calls) {
    if (!callable.Call(call, {context.bindings(), run})) return;
  }
}

}  // namespace

std::string TrainerDrivenAgent::Act(RolloutContext& context) {
  const auto ask = [&](const ModelRequestContext& request_context) -> ReplyOrEnding {
    std::optional<ModelReply> turn =
        AwaitTrainerTurn(request_context.step, request_context.on_long_wait);
    if (!turn) return {AgentEnding{EndingKind::kDone}};
    return {std::move(*turn)};
  };
  ToolSet tools(job_state_.tools);
  RunUnlessAborted([&] { tools.SetUp(context.ForTools()); });
  MarkCompleted(0, context);
  for (int step = 1; const std::optional<ModelReply> reply = context.BeginStep(ask); ++step) {
    RunUnlessAborted([&] { RunTrainerStep(*reply, tools, context); });
    MarkCompleted(step, context);
  }
  ending_ = context.ending();
  accepted_.clear();
  changed_.NotifyAll();
  AwaitTrainerTurn(0, [] {});
  return log_.SubmittedCompletion().value_or("");
}

void TrainerDrivenAgent::MarkCompleted(int step, RolloutContext& context) {
  completed_step_ = std::max(completed_step_, step);
  accepted_.erase(step);
  ending_ = context.ending();
  RecordActivity();
}

// A rollout that was finished first is still graded.
bool TrainerDrivenAgent::IsAborted() {
  return (aborted_ || job_state_.closing) && !log_.SubmittedCompletion();
}

void TrainerDrivenAgent::RunUnlessAborted(const std::function<void()>& work) {
  if (IsAborted()) throw AbortedError();
  bool has_ended = false;
  FiberGroup running;
  running.Spawn([&] {
    const Defer announce([&] {
      has_ended = true;
      changed_.NotifyAll();
    });
    work();
  });
  changed_.Await([&] { return has_ended || IsAborted(); });
  if (!has_ended) {
    running.Abort();
    throw AbortedError();
  }
  running.Join();
}

std::optional<ModelReply> TrainerDrivenAgent::AwaitTrainerTurn(int step,
                                                               const std::function<void()>& pause) {
  for (;;) {
    if (IsAborted()) throw AbortedError();
    // A step that arrived before a request to finish or pause still runs.
    if (const auto turn = accepted_.find(step); turn != accepted_.end()) return turn->second;
    if (log_.SubmittedCompletion()) return std::nullopt;
    const Duration idle = Clock::now() - last_activity_;
    if (!job_state_.paused && idle >= job_state_.timeouts.expire_after) {
      throw UnscorableError(fmt::format("{}no request came for {}", kTrainerGaveUpPrefix,
                                        Format(job_state_.timeouts.expire_after)));
    }
    const bool should_pause = job_state_.paused || idle >= job_state_.timeouts.pause_after;
    const Deadline seen = last_activity_;
    if (should_pause) pause();
    const Duration next =
        should_pause ? job_state_.timeouts.expire_after
                     : std::min(job_state_.timeouts.pause_after, job_state_.timeouts.expire_after);
    changed_.Await([&] { return last_activity_ != seen; },
                   job_state_.paused ? kNever : seen + next);
  }
}

void TrainerDrivenAgent::Accept(int number, ModelReply reply) {
  if (!ending_) accepted_.emplace(number, std::move(reply));
  RecordActivity();
}

void TrainerDrivenAgent::AwaitSettled(int step) {
  changed_.Await([&] { return IsSettled(step); });
}

void TrainerDrivenAgent::Finish(const std::string& completion) {
  log_.SubmitCompletion(completion);
  RecordActivity();
  changed_.Await([&] { return has_result_; });
}

void TrainerDrivenAgent::Abort() {
  aborted_ = true;
  RecordActivity();
  changed_.Await([&] { return has_result_; });
}

void TrainerDrivenAgent::RecordActivity() {
  last_activity_ = Clock::now();
  changed_.NotifyAll();
}

void TrainerDrivenAgent::MarkHasResult() {
  has_result_ = true;
  accepted_.clear();
  changed_.NotifyAll();
}

}  // namespace dsec::runner
