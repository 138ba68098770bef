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

Service::Service(Node& node, const Offer& offer)
    : node_(node),
      settings_(offer.settings),
      image_(node.store().Resolve(offer.image)),
      slots_(settings_.slots) {
  // The hold goes with the node's own. Until then, `dsec gc` spares the image.
  const Holder holder{"nodes/" + node.Describe().id + "/run-code"};
  const Image image = Offload([&] { return node.store().Hold(image_, holder); });
  runtime_ = CallSandbox::WithBackend(offer.runtime, image);
  trial_ = AwaitSandbox(runtime_, {kRootProject}, After(settings_.queue))->info();
}

HttpResponse Service::Answer(const HttpRequest& request, const ProjectName& project) {
  std::optional<Snippet> snippet;
  try {
    snippet.emplace(FromJson<Request>(request.body, UnknownKeys::kIgnore), settings_);
  } catch (const Error& error) {
    return FailWith(kMalformed, error);
  }
  return RunInTurn(*snippet, project);
}

HttpResponse Service::RunInTurn(const Snippet& snippet, const ProjectName& project) {
  try {
    const Deadline deadline = After(settings_.queue);
    const auto slot = slots_.Take(1, deadline);
    const auto sandbox = AwaitSandbox(runtime_.With(snippet.runtime()), project, deadline);
    return ReplyWith(snippet.RunIn(*sandbox));
  } catch (const std::exception& failure) {
    const Error error = AsError(failure);
    if (MayPass(error.code())) return FailWith(kTryAgain, error);
    return ReplyWith(Reply{
        .status = Status::kSandboxError, .message = error.message(), .executor = trial_.node});
  }
}

std::unique_ptr<CallSandbox> Service::AwaitSandbox(const Runtime& runtime,
                                                   const ProjectName& project, Deadline deadline) {
  for (;; SleepFor(kPauseForRoom)) {
    try {
      return std::make_unique<CallSandbox>(node_, image_, runtime, project);
    } catch (const Error& error) {
      if (error.code() != Code::kBusy || After(kPauseForRoom) > deadline) throw;
    }
  }
}

}  // namespace dsec::run_code
