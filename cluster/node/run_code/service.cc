#include "cluster/node/run_code/service.h"

#include "sdk/serve.h"

namespace dsec::run_code {
namespace {

constexpr Duration kPauseForRoom = 50ms;

HttpResponse FailWith(int status, const Error& error) {
  HttpResponse response = FailureResponse(error);
  response.status = status;
  return response;
}

bool MayPass(Code code) {
  return code == Code::kBusy || code == Code::kLost || code == Code::kUnavailable;
}

}  // namespace

Service::Service(Node& node, Store& store, const Offer& offer)
    : node_(node),
      settings_(offer.settings),
      image_(store.Resolve(offer.image)),
      slots_(settings_.slots) {
  // The hold goes with the node's own. Until then, `dsec gc` spares the image.
  const Holder holder{"nodes/" + node.Describe().id + "/run-code"};
  const Image image = Offload([&] { return store.Hold(image_, holder); });
  runtime_ = CallSandbox::WithBackend(offer.runtime, image);
  trial_ = AwaitSandbox(runtime_, After(settings_.queue))->info();
}

HttpResponse Service::Answer(const HttpRequest& request) {
  std::optional<Submission> submission;
  try {
    submission.emplace(FromJson<Request>(request.body, UnknownKeys::kIgnore), settings_);
  } catch (const Error& error) {
    return FailWith(kMalformed, error);
  }
  return RunInTurn(*submission);
}

HttpResponse Service::RunInTurn(const Submission& submission) {
  try {
    const Deadline deadline = After(settings_.queue);
    const auto slot = slots_.Take(1, deadline);
    const auto sandbox = AwaitSandbox(runtime_.With(submission.runtime()), deadline);
    return ReplyWith(submission.RunIn(*sandbox));
  } catch (const std::exception& failure) {
    const Error error = AsError(failure);
    if (MayPass(error.code())) return FailWith(kTryAgain, error);
    return ReplyWith(Reply{
        .status = Status::kSandboxError, .message = error.message(), .executor = trial_.node});
  }
}

std::unique_ptr<CallSandbox> Service::AwaitSandbox(const Runtime& runtime, Deadline deadline) {
  for (;; SleepFor(kPauseForRoom)) {
    try {
      return std::make_unique<CallSandbox>(node_, image_, runtime);
    } catch (const Error& error) {
      if (error.code() != Code::kBusy || After(kPauseForRoom) > deadline) throw;
    }
  }
}

}  // namespace dsec::run_code
