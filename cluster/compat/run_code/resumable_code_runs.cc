#include "cluster/compat/run_code/resumable_code_runs.h"

#include "base/log.h"

namespace dsec::cluster::run_code {
namespace {

constexpr Duration kClientsExtraTime = 10s;
constexpr Duration kMarginForResponse = 3s;
constexpr int kRetriesOfClient = 2;
constexpr Duration kKeepAliveInterval = 2s;
constexpr Duration kMaxKeepAliveTime = 15min;

std::string WhyUnfinished(const RunCodeWaitState& progress) {
  return progress.has_started ? "the code is still running" : progress.waiting_for;
}

}  // namespace

struct ResumableCodeRuns::Run {
  explicit Run(const Execute& execute) {
    fiber.Spawn([this, execute] {
      try {
        reply = execute(progress);
      } catch (const std::exception& thrown) {
        failure = AsError(thrown);
      }
      finished.NotifyAll();
    });
  }

  [[nodiscard]] bool has_ended() const { return reply || failure; }
  bool AwaitEnd(Deadline deadline) {
    return finished.Await([&] { return has_ended(); }, deadline);
  }

  RunCodeWaitState progress;
  std::optional<JsonEncoded<RunCodeReply>> reply;
  std::optional<Error> failure;
  int takeovers = 0;
  FiberCondition finished;
  FiberGroup fiber;  // Destroying the run cancels it, and waits for it.
};

// Exists while one of the requests is being answered, or may still be retried.
struct ResumableCodeRuns::IdenticalRequests {
  std::list<std::shared_ptr<Run>> runs_without_request;  // Oldest first.
  int retries_asked = 0;
};

RunCodeWaitLimit RunCodeWaitLimit::OfClient(const RunCodeRequest& request) {
  return {request.compile_timeout + request.run_timeout + kClientsExtraTime - kMarginForResponse};
}

ReadyOrLateReply ResumableCodeRuns::AwaitReply(const Digest& identity,
                                               const RunCodeWaitLimit& limit,
                                               const Execute& execute) {
  const std::shared_ptr<IdenticalRequests> requests = RequestsLike(identity);
  std::shared_ptr<Run> run;
  if (requests->runs_without_request.empty()) {
    run = std::make_shared<Run>(execute);
  } else {
    run = std::move(requests->runs_without_request.front());
    requests->runs_without_request.pop_front();
    ++run->takeovers;
    LogInfo("a retried request to /run_code has taken over its earlier run");
  }

  run->AwaitEnd(After(limit.time));
  if (limit.is_for_start_only && run->progress.has_started) run->AwaitEnd(kNever);
  if (run->reply) return std::move(*run->reply);
  if (run->failure && !IsTransient(run->failure->code())) throw Error(*run->failure);
  if (!limit.is_for_start_only && requests->retries_asked >= kRetriesOfClient) {
    // A run that failed has lost its sandbox. The client may not retry, so run it again.
    return ReplyLater(requests, run->failure ? std::make_shared<Run>(execute) : run);
  }
  ++requests->retries_asked;
  AwaitRetry(requests, run->failure ? nullptr : run);
  if (run->failure) throw Error(*run->failure);
  throw Error(
      Code::kBusy, WhyUnfinished(run->progress),
      "send the same request again: it keeps its place in the queue, or collects its result");
}

std::shared_ptr<ResumableCodeRuns::IdenticalRequests> ResumableCodeRuns::RequestsLike(
    const Digest& identity) {
  std::shared_ptr<IdenticalRequests> requests = requests_[identity].lock();
  if (requests) return requests;
  // NOLINTNEXTLINE(modernize-make-shared): make_shared cannot take a deleter.
  requests.reset(new IdenticalRequests(), [this, identity](IdenticalRequests* ended) {
    requests_.erase(identity);  // Erase first, because destroying a run yields to other fibers.
    std::default_delete<IdenticalRequests>()(ended);
  });
  requests_[identity] = requests;
  return requests;
}

// `run` is null if there is nothing for the retry to take over.
void ResumableCodeRuns::AwaitRetry(const std::shared_ptr<IdenticalRequests>& requests,
                                   const std::shared_ptr<Run>& run) {
  if (run) requests->runs_without_request.push_back(run);
  awaiting_retries_.Spawn(
      [this, requests, left = std::weak_ptr(run), takeovers = run ? run->takeovers : 0] {
        SleepFor(time_for_retry_);
        const std::shared_ptr<Run> abandoned = left.lock();
        if (!abandoned || abandoned->takeovers != takeovers) return;
        requests->runs_without_request.remove(abandoned);
        LogWarning("a request to /run_code was not retried after its 504, so its run is dropped");
      });
}

LateReply ResumableCodeRuns::ReplyLater(std::shared_ptr<IdenticalRequests> requests,
                                        std::shared_ptr<Run> run) {
  LogWarning("a request to /run_code may be on its last try, and is kept waiting: " +
             WhyUnfinished(run->progress));
  return [requests = std::move(requests), run = std::move(run),
          give_up = After(kMaxKeepAliveTime)]() -> std::optional<JsonEncoded<RunCodeReply>> {
    if (!run->AwaitEnd(After(kKeepAliveInterval)) && Clock::now() < give_up) return std::nullopt;
    if (run->reply) return std::move(run->reply);
    const std::string cause = run->failure ? run->failure->message() : WhyUnfinished(run->progress);
    LogError("a request to /run_code is answered with SandboxError: " + cause);
    return JsonEncoded<RunCodeReply>::Of(
        {.status = RunCodeStatus::kSandboxError, .message = cause});
  };
}

}  // namespace dsec::cluster::run_code
