#include "cluster/node/api.h"

#include <fmt/format.h>

#include "sdk/serve.h"

namespace dsec {
namespace {

constexpr size_t kLongestOperationId = 128;

// The routes of a sandbox also keep it from idling, and run an operation once.
class Dispatch : public Routing {
 public:
  Dispatch(Node& node, const HttpRequest& request)
      : Routing(request, "/v1/sandboxes/"),
        node_(node),
        acknowledged_(request.Header(api::kAcknowledgeHeader)),
        operation_{request.Header(api::kOperationHeader)} {
    if (operation_.text.size() > kLongestOperationId || Contains(operation_.text, ",")) {
      throw Error(Code::kInvalid, fmt::format("an operation id has up to {} bytes and no comma",
                                              kLongestOperationId));
    }
  }

  template <class Request, class Reply, class Handler>
  void OnSandbox(const api::Route<Request, Reply>& route, const Handler& handler) {
    if (!Matches(route)) return;
    VisitSandbox(route.effect, route.path, [&](HostedSandbox& sandbox) {
      return ReplyWith<Reply>(std::invoke(handler, sandbox, Body<Request>()));
    });
  }

  [[nodiscard]] SandboxId sandbox() const { return {id()}; }
  [[nodiscard]] const OperationId& operation() const { return operation_; }

 private:
  void VisitSandbox(api::Effect effect, std::string_view path,
                    const std::function<HttpResponse(HostedSandbox&)>& answer) {
    Answer(node_.Visit(sandbox(), [&](HostedSandbox& visited) {
      for (const std::string_view each : Words(acknowledged_, ",")) {
        visited.operations().Acknowledge({std::string(Trim(each))});
      }
      const auto run = [&] { return Caught([&] { return answer(visited); }); };
      if (effect == api::Effect::kRepeatable || operation_.empty()) return run();
      return visited.operations().RunOnce(operation_, std::string(path), run);
    }));
  }

  Node& node_;
  std::string acknowledged_;
  OperationId operation_;
};

HttpResponse Route(Node& node, const HttpRequest& request, const std::function<void()>& leave) {
  Dispatch call(node, request);
  call.On(api::kNode, [&](Nothing) { return node.Describe(); });
  call.On(api::kList, [&](Nothing) { return node.List(); });
  call.On(api::kCreate,
          [&](const CreateRequest& body) { return node.Create(body, call.operation()); });
  call.On(api::kStop, [&](Nothing done) {
    node.Stop(call.sandbox());
    return done;
  });
  call.On(api::kRelease, [&](const ReleaseRequest& body) {
    node.Release(body.holder);
    return Nothing();
  });
  call.On(api::kTrim, [&](Nothing done) {
    node.Trim();
    return done;
  });
  call.On(api::kReview, [&](const ReviewRequest& body) { return node.ReviewChanges(body); });
  call.On(api::kStopNode, [&](Nothing done) {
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

}  // namespace dsec
