#include "cluster/node/api.h"

#include <fmt/format.h>

#include "base/json.h"
#include "base/text.h"
#include "sdk/routes.h"

namespace dsec {
namespace {

constexpr size_t kLongestOperationId = 128;

HttpResponse JsonResponse(int status, std::string body) {
  return {
      .status = status, .headers = {{"content-type", "application/json"}}, .body = std::move(body)};
}

HttpResponse Caught(const std::function<HttpResponse()>& answer) {
  try {
    return answer();
  } catch (const std::exception& failure) {
    return FailureResponse(AsError(failure));
  }
}

// One request on its way through the table of routes.
class Dispatch {
 public:
  Dispatch(Node& node, const HttpRequest& request)
      : node_(node),
        request_(request),
        pattern_(request.target),
        operation_{request.Header(api::kOperationHeader)} {
    if (operation_.text.size() > kLongestOperationId ||
        operation_.text.find(',') != std::string::npos) {
      throw Error(Code::kInvalid, fmt::format("an operation id has up to {} bytes and no comma",
                                              kLongestOperationId));
    }
    constexpr std::string_view kPrefix = "/v1/sandboxes/";
    if (!pattern_.starts_with(kPrefix)) return;
    sandbox_.text =
        pattern_.substr(kPrefix.size(), pattern_.find('/', kPrefix.size()) - kPrefix.size());
    pattern_.replace(kPrefix.size(), sandbox_.text.size(), "{id}");
  }

  template <class Request, class Reply, class Handler>
  void OnNode(const api::Route<Request, Reply>& route, const Handler& handler) {
    if (Matches(route)) response_ = JsonResponse(200, ToJson<Reply>(handler(Body<Request>())));
  }

  template <class Request, class Reply, class Handler>
  void OnSandbox(const api::Route<Request, Reply>& route, const Handler& handler) {
    if (!Matches(route)) return;
    VisitSandbox(route.effect, [&](HostedSandbox& sandbox) {
      return JsonResponse(200, ToJson<Reply>(std::invoke(handler, sandbox, Body<Request>())));
    });
  }

  HttpResponse Finish() {
    if (response_) return std::move(*response_);
    throw Error(Code::kNotFound,
                fmt::format("there is no route {:.16} {:.200}", request_.method, request_.target));
  }

  [[nodiscard]] const SandboxId& sandbox() const { return sandbox_; }
  [[nodiscard]] const OperationId& operation() const { return operation_; }

 private:
  [[nodiscard]] bool Matches(const auto& route) const {
    return route.path == pattern_ && route.method == request_.method;
  }

  template <class Request>
  [[nodiscard]] Request Body() const {
    return request_.body.empty() ? Request()
                                 : FromJson<Request>(request_.body, UnknownKeys::kReject);
  }

  void VisitSandbox(api::Effect effect, const std::function<HttpResponse(HostedSandbox&)>& answer) {
    response_ = node_.Visit(sandbox_, [&](HostedSandbox& sandbox) {
      const std::string acknowledged = request_.Header(api::kAcknowledgeHeader);
      for (const std::string_view id : Words(acknowledged, ",")) {
        sandbox.operations().Acknowledge({std::string(Trim(id))});
      }
      const auto run = [&] { return Caught([&] { return answer(sandbox); }); };
      if (effect == api::Effect::kRepeatable || operation_.empty()) return run();
      return sandbox.operations().RunOnce(operation_, pattern_, run);
    });
  }

  Node& node_;
  const HttpRequest& request_;
  std::string pattern_;  // The target, with "{id}" for the sandbox's id.
  OperationId operation_;
  SandboxId sandbox_;
  std::optional<HttpResponse> response_;
};

HttpResponse Route(Node& node, const HttpRequest& request, const std::function<void()>& leave) {
  Dispatch call(node, request);
  call.OnNode(api::kNode, [&](Nothing) { return node.Describe(); });
  call.OnNode(api::kList, [&](Nothing) { return node.List(); });
  call.OnNode(api::kCreate,
              [&](const CreateRequest& body) { return node.Create(body, call.operation()); });
  call.OnNode(api::kStop, [&](Nothing done) {
    node.Stop(call.sandbox());
    return done;
  });
  call.OnNode(api::kRelease, [&](const ReleaseRequest& body) {
    node.Release(body.holder);
    return Nothing();
  });
  call.OnNode(api::kReview, [&](const ReviewRequest& body) { return node.ReviewChanges(body); });
  call.OnNode(api::kStopNode, [&](Nothing done) {
    node.StopAll();
    leave();
    return done;
  });

  call.OnSandbox(api::kExec, &HostedSandbox::Exec);
  call.OnSandbox(api::kStart, &HostedSandbox::Start);
  call.OnSandbox(api::kReceive, &HostedSandbox::Receive);
  call.OnSandbox(api::kSend, &HostedSandbox::Send);
  call.OnSandbox(api::kPut, &HostedSandbox::Put);
  call.OnSandbox(api::kGet, &HostedSandbox::Get);
  call.OnSandbox(api::kStat, &HostedSandbox::Stat);
  call.OnSandbox(api::kSnapshot, &HostedSandbox::TakeSnapshot);
  call.OnSandbox(api::kNetwork, &HostedSandbox::SetNetwork);
  call.OnSandbox(api::kNextCall, &HostedSandbox::AwaitCall);
  call.OnSandbox(api::kAnswer, &HostedSandbox::Answer);
  call.OnSandbox(api::kIncidents,
                 [](HostedSandbox& sandbox, Nothing) { return sandbox.Incidents(); });
  call.OnSandbox(api::kInfo, [](HostedSandbox& sandbox, Nothing) { return sandbox.info(); });
  call.OnSandbox(api::kRenew, [](HostedSandbox&, Nothing done) { return done; });
  call.OnSandbox(api::kRunning, [](HostedSandbox& sandbox, Nothing) { return sandbox.Running(); });
  call.OnSandbox(api::kDiff, [](HostedSandbox& sandbox, Nothing) { return sandbox.Diff(); });
  call.OnSandbox(api::kPause, [](HostedSandbox& sandbox, Nothing) { return sandbox.Pause(); });
  call.OnSandbox(api::kResume, [](HostedSandbox& sandbox, Nothing done) {
    sandbox.Wake();
    return done;
  });
  call.OnSandbox(api::kPack, [&](HostedSandbox& sandbox, const PackRequest& body) {
    return node.Pack(sandbox, body);
  });
  call.OnSandbox(api::kFork, [&](HostedSandbox& sandbox, ForkRequest body) {
    return node.Fork(sandbox, body.count);
  });
  return call.Finish();
}

}  // namespace

HttpResponse AnswerRequest(Node& node, const HttpRequest& request,
                           const std::function<void()>& leave) {
  return Caught([&] { return Route(node, request, leave); });
}

HttpResponse FailureResponse(const Error& error) {
  return JsonResponse(api::StatusOf(error.code()), ToJson(api::Failure{error}));
}

}  // namespace dsec
