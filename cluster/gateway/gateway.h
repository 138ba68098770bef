// The gateway's HTTP adapter, which translates requests into calls of GatewayService, or
// passes them to FirstGatewayRoutes. It runs on fibers, in `dsec cluster serve` and in
// PrivateCluster.

#pragma once

#include <functional>
#include <span>

#include "cluster/compat/run_code/resumable_code_runs.h"
#include "cluster/gateway/first_gateway_routes.h"
#include "cluster/gateway/gateway_service.h"
#include "sdk/server/token_listener.h"

namespace dsec::cluster {

class Gateway {
 public:
  struct Handler {
    api::UntypedRoute route;
    std::function<HttpResponse(Gateway&, RoutedRequest&, const AuthenticatedCaller&)> answer;
  };

  Gateway(ClusterStateProvider& cluster_state, FirstGatewayRoutes first_gateway_routes)
      : cluster_state_(cluster_state),
        first_gateway_routes_(std::move(first_gateway_routes)),
        service_(cluster_state) {}

  // Every route that a gateway serves.
  static std::span<const Handler> Handlers();

  [[noreturn]] void Serve(TokenListener& listener);

 private:
  static std::vector<Handler> OwnHandlers();
  HttpResponse Answer(const HttpRequest& request, const AuthenticatedCaller& caller);
  HttpResponse RunCode(const RoutedRequest& call, const AuthenticatedCaller& caller);

  ClusterStateProvider& cluster_state_;
  FirstGatewayRoutes first_gateway_routes_;
  GatewayService service_;
  run_code::ResumableCodeRuns pending_runs_;
};

}  // namespace dsec::cluster
