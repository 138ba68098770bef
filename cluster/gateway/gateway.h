// The gateway's HTTP adapter, which translates requests into calls of GatewayService, or
// passes them to FirstGatewayRoutes. It runs on fibers, in `dsec cluster serve` and in
// PrivateCluster.

#pragma once

#include <functional>
#include <span>

#include "cluster/compat/e2b/e2b_adapter.h"
#include "cluster/compat/run_code/resumable_code_runs.h"
#include "cluster/gateway/first_gateway_routes.h"
#include "cluster/gateway/gateway_service.h"
#include "sdk/server/token_listener.h"

namespace dsec::cluster {

class Gateway final : public SandboxService {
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

  // `e2b_adapter` is null unless the gateway serves E2B's API on this listener.
  [[noreturn]] void Serve(TokenListener& listener, e2b::E2bAdapter* e2b_adapter = nullptr);

  [[nodiscard]] bool IsValidToken(const Digest& token) const override {
    return cluster_state_.directory.Knows(token);
  }
  [[nodiscard]] std::optional<Digest> FindToken(const std::string& id) const override {
    return cluster_state_.directory.FindToken(id);
  }
  std::string SigningKeyOf(const SandboxId& sandbox) override {
    return service_.SigningKeyOf(sandbox);
  }
  HttpResponse AnswerAs(const Digest& token, const HttpRequest& request) override;
  std::unique_ptr<ByteStream> ConnectToPort(const std::optional<Digest>& token,
                                            const SandboxId& sandbox, uint16_t port) override;
  Image FindImage(const Digest& token, const std::string& reference) override;
  std::string ProjectKeyOf(const Digest& token) override;
  void RequireMayBuild(const Digest& token) override;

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
