#include "cluster/gateway/gateway.h"

#include <algorithm>

#include "base/fiber/backoff.h"
#include "cluster/compat/run_code/http_adapter.h"
#include "cluster/operation_cache.h"

namespace dsec::cluster {
namespace {

// Nodes trust every header, so only what is taken from the client's headers here reaches a node.
GatewayRequestContext ContextOf(const HttpRequest& request, const AuthenticatedCaller& caller) {
  return {caller, OperationOf(request), request.Header(api::kAcknowledgeHeader),
          request.headers.contains(api::kFirstTryHeader)};
}

template <class Reply>
HttpResponse ResponseOf(JsonEncoded<Reply> reply) {
  return {.headers = {{"content-type", "application/json"}}, .body = std::move(reply.json)};
}

}  // namespace

// The handlers of the routes that are not simply passed on.
std::vector<Gateway::Handler> Gateway::OwnHandlers() {
  const auto placing = [](auto operation) {
    return [operation](Gateway& self, RoutedRequest& call, const AuthenticatedCaller& caller) {
      return ResponseOf(
          (self.service_.*operation)(ContextOf(call.request(), caller), {call.request().body}));
    };
  };
  const auto replying = [](auto reply) {
    return [reply](Gateway& self, RoutedRequest& call, const AuthenticatedCaller& caller) {
      return ReplyWith(reply(self.service_, call, caller));
    };
  };
  const auto find = replying([](GatewayService& service, RoutedRequest& call, auto& caller) {
    return service.Find({caller}, call.Body<FindRequest>());
  });
  const auto refuse_to_stop = [](auto&...) -> HttpResponse {
    throw Error(Code::kInvalid, "this is a gateway, not a node",
                "stop a node with: dsec cluster drain NODE");
  };
  const auto open_tunnel = [](Gateway& self, RoutedRequest& call,
                              const AuthenticatedCaller& caller) {
    return TunnelResponse(
        self.service_.ConnectToPort(caller, {call.id()}, call.Body<TunnelRequest>().port));
  };
  // clang-format off
  return {
      {api::kCreate,     placing(&GatewayService::Create)},
      {api::kCall,       placing(&GatewayService::Call)},
      {api::kReview,     placing(&GatewayService::ReviewChanges)},
      {run_code::kRoute, &Gateway::RunCode},
      {api::kList,       find},
      {api::kFind,       find},
      {api::kStopNode,   refuse_to_stop},
      {api::kTunnel,     open_tunnel},
      {api::kPortToken,  replying([](auto& service, auto& call, auto& caller) { return service.IssuePortToken(caller, {call.id()}); })},
      {api::kTrim,       replying([](auto& service, auto&, auto& caller) { return service.Trim({caller}); })},
      {api::kPing,       replying([](auto&...) { return std::string("pong"); })},
      {api::kHealth,     replying([](auto& service, auto&...) { return service.CheckHealth(); })},
      {api::kNode,       replying([](auto& service, auto&...) { return service.Describe(); })},
      {api::kCluster,    replying([](auto& service, auto&, auto& caller) { return service.Status(caller); })},
      {api::kMetrics,    [](Gateway& self, auto&, auto& caller) { return self.service_.CollectMetrics(caller).Response(); }},
  };
  // clang-format on
}

// Any other route beneath a sandbox's path goes to its node, and the rest go to the first gateway.
std::span<const Gateway::Handler> Gateway::Handlers() {
  static const std::vector<Handler> kHandlers = [] {
    std::vector<Handler> handlers = OwnHandlers();
    const auto has_handler = [&](const api::UntypedRoute& route) {
      return std::ranges::any_of(handlers, [&](const Handler& each) {
        return each.route.path == route.path && each.route.method == route.method;
      });
    };
    const auto add_for_first = [&](const api::UntypedRoute& route) {
      if (has_handler(route)) return;
      handlers.push_back({route, [](Gateway& self, auto& call, auto& caller) {
                            return self.first_gateway_routes_(call, caller);
                          }});
    };
    api::ForEachNodeRoute([&](const auto& route) {
      if (!route.path.starts_with(api::kInfo.path)) return add_for_first(route);
      if (has_handler(route)) return;
      handlers.push_back(
          {route, [route](Gateway& self, RoutedRequest& call, const AuthenticatedCaller& caller) {
             return ResponseOf(self.service_.OnSandbox(ContextOf(call.request(), caller), route,
                                                       {call.id()}, {call.request().body}));
           }});
    });
    api::ForEachGatewayRoute(add_for_first);
    api::VisitRoutes(add_for_first, api::kHeartbeat, api::kClusterView, api::kAuthorizeImage,
                     api::kFindImage, api::kPutImage, api::kListImages, api::kRemoveImage,
                     api::kHold, api::kGetIndex, api::kGetData, api::kUpload, api::kPutIndex);
    return handlers;
  }();
  return kHandlers;
}

void Gateway::Serve(TokenListener& listener, e2b::E2bAdapter* e2b_adapter) {
  listener.Serve(
      [&](const Digest& token) { return IsValidToken(token); },
      [&](const HttpRequest& request) { return AnswerAs(TokenDigestOf(request), request); },
      kLargestHttpBody, e2b::HandlerForE2bAndPorts(*this, e2b_adapter));
}

HttpResponse Gateway::AnswerAs(const Digest& token, const HttpRequest& request) {
  AuthenticatedCaller caller;
  HttpResponse response = ResponseOrFailure([&] {
    caller = cluster_state_.directory.Authenticate(token);
    return Answer(request, caller);
  });
  LogIfFailed(request, response, caller.project.text);
  return response;
}

std::unique_ptr<ByteStream> Gateway::ConnectToPort(const std::optional<Digest>& token,
                                                   const SandboxId& sandbox, uint16_t port) {
  std::optional<AuthenticatedCaller> caller;
  if (token) caller = cluster_state_.directory.Authenticate(*token);
  return service_.ConnectToPort(caller, sandbox, port);
}

Image Gateway::FindImage(const Digest& token, const std::string& reference) {
  const AuthenticatedCaller caller = cluster_state_.directory.Authenticate(token);
  caller.RequireAccessTo(api::kFindImage);
  return cluster_state_.AuthorizeImage(caller.project, reference, {})->image;
}

std::string Gateway::ProjectKeyOf(const Digest& token) {
  const ProjectDirectory& directory = cluster_state_.directory;
  const std::string key = directory.Find(directory.Authenticate(token).project).key;
  return key.empty() ? kRootProject : key;
}

void Gateway::RequireMayBuild(const Digest& token) {
  const AuthenticatedCaller caller = cluster_state_.directory.Authenticate(token);
  for (const Role role : {Role::kPublish, Role::kRun}) caller.Require({role}, "build a template");
}

HttpResponse Gateway::Answer(const HttpRequest& request, const AuthenticatedCaller& caller) {
  RoutedRequest call(request, {"/v1/sandboxes/", "/v1/store/layers/", "/v1/store/uploads/"});
  const std::span<const Handler> handlers = Handlers();
  const auto handler =
      std::ranges::find_if(handlers, [&](const Handler& each) { return call.Matches(each.route); });
  if (handler == handlers.end()) return call.Finish();
  caller.RequireAccessTo(handler->route);
  return handler->answer(*this, call, caller);
}

// The gateway keeps a run for the client's retry. A node cannot, because the retry could go to
// another node. The gateway also waits for capacity, since verl would use up its three tries within
// seconds.
HttpResponse Gateway::RunCode(const RoutedRequest& call, const AuthenticatedCaller& caller) {
  const HttpRequest& request = call.request();
  const auto execute = [this, json = std::make_shared<const std::string>(request.body),
                        context =
                            ContextOf(request, caller)](run_code::RunCodeWaitState& progress) {
    for (Backoff backoff(50ms, 1s);; backoff.Sleep()) {
      try {
        return service_.RunCode(context, {*json});
      } catch (const Error& error) {
        if (error.code() != Code::kBusy) throw;
        progress.waiting_for = error.message();
      }
    }
  };
  return run_code::ResponseOfRun([&] {
    const auto body = FromJson<run_code::RunCodeRequest>(request.body, UnknownKeyPolicy::kIgnore);
    return pending_runs_.AwaitReply(run_code::IdentityOf(request, caller.project.text),
                                    run_code::RunCodeWaitLimit::OfClient(body), execute);
  });
}

}  // namespace dsec::cluster
