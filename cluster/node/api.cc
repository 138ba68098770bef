#include "cluster/node/api.h"

#include <fmt/format.h>

#include "cluster/node/call_sandbox.h"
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

  // The outcome that `kept` has for this request's operation, or else the one that `run` gives.
  HttpResponse RunOnce(Operations& kept, api::Effect effect, std::string_view path,
                       const std::function<HttpResponse()>& run) const {
    for (const std::string_view each : Words(acknowledged_, ",")) {
      kept.Acknowledge({std::string(Trim(each))});
    }
    if (effect == api::Effect::kRepeatable || operation_.empty()) return run();
    return kept.RunOnce(operation_, std::string(path), run);
  }

  [[nodiscard]] SandboxId sandbox() const { return {id()}; }
  [[nodiscard]] const OperationId& operation() const { return operation_; }

 private:
  void VisitSandbox(api::Effect effect, std::string_view path,
                    const std::function<HttpResponse(HostedSandbox&)>& answer) {
    Answer(node_.Visit(sandbox(), [&](HostedSandbox& visited) {
      return RunOnce(visited.operations(), effect, path,
                     [&] { return Caught([&] { return answer(visited); }); });
    }));
  }

  Node& node_;
  std::string acknowledged_;
  OperationId operation_;
};

// Throws only while nothing has run, so that such a failure may be tried again under the same id.
HttpResponse AnswerCall(NodeApi& served, const CallRequest& request) {
  const Digest image = served.store.Resolve(request.image);
  CallSandbox sandbox(served.node, image,
                      CallSandbox::WithBackend(request.runtime, served.store.GetImage(image)));
  sandbox.Put(request.files);
  return Caught([&] {
    ExecResult result = sandbox.Exec(request.command);
    CallResult reply = sandbox.Fetch(request.fetch);
    reply.result = std::move(result);
    reply.warnings = sandbox.info().warnings;
    return ReplyWith(reply);
  });
}

HttpResponse AnswerRunCode(NodeApi& served, const HttpRequest& request) {
  if (served.run_code != nullptr) return served.run_code->Answer(request);
  throw Error(Code::kNotFound, "this node does not run code", "start it with: --run-code ENV");
}

HttpResponse Route(NodeApi& served, const HttpRequest& request) {
  Node& node = served.node;
  Dispatch call(node, request);
  if (call.Matches(run_code::kRoute)) return AnswerRunCode(served, request);
  if (call.Matches(api::kCall)) {
    return call.RunOnce(served.calls, api::kCall.effect, api::kCall.path,
                        [&] { return AnswerCall(served, call.Body<CallRequest>()); });
  }

  call.On(api::kPing, [](Nothing) { return std::string("pong"); });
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
    served.leave();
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
  call.OnSandbox(api::kKeys, &HostedSandbox::Press);
  call.OnSandbox(api::kMouse, &HostedSandbox::Point);
  call.OnSandbox(api::kScreen, [](HostedSandbox& sandbox, Nothing) { return sandbox.Look(); });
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

HttpResponse AnswerRequest(NodeApi& served, const HttpRequest& request) {
  return Caught([&] { return Route(served, request); });
}

}  // namespace dsec
