// The gateway's operations on sandboxes and nodes, as functions from records to records. Each one
// enforces the caller's roles, project and quota, so an adapter such as Gateway only translates.
//
// The service keeps no state per sandbox, because a sandbox's id contains its node's id, and the
// node knows the sandbox's project.

#pragma once

#include "cluster/compat/run_code/protocol.h"
#include "cluster/gateway/cluster_state_provider.h"
#include "cluster/gateway/placement.h"
#include "cluster/json_encoded.h"
#include "cluster/metrics_page.h"

namespace dsec::cluster {

// Who calls an operation, and what makes a retry safe. sdk/api/routes.h describes the last three.
struct GatewayRequestContext {
  AuthenticatedCaller caller;
  OperationId operation;
  std::string acknowledged;
  bool is_first_try = false;
};

// An error from a node is thrown like the gateway's own.
class GatewayService {
 public:
  explicit GatewayService(ClusterStateProvider& cluster_state)
      : cluster_state_(cluster_state), registry_(cluster_state.registry()) {}

  // These choose a node.
  JsonEncoded<SandboxInfo> Create(GatewayRequestContext context,
                                  JsonEncoded<CreateRequest> request);
  JsonEncoded<CallResult> Call(const GatewayRequestContext& context,
                               JsonEncoded<CallRequest> request);
  JsonEncoded<Review> ReviewChanges(const GatewayRequestContext& context,
                                    JsonEncoded<ReviewRequest> request);
  JsonEncoded<run_code::RunCodeReply> RunCode(const GatewayRequestContext& context,
                                              JsonEncoded<run_code::RunCodeRequest> request);

  // Calls a route beneath a sandbox's path, such as api::kExec, on the sandbox's node.
  template <class Request, class Reply>
  JsonEncoded<Reply> OnSandbox(const GatewayRequestContext& context,
                               const api::Route<Request, Reply>& route, const SandboxId& sandbox,
                               JsonEncoded<Request> request) {
    if constexpr (std::is_same_v<Request, ForkRequest>) {
      return Fork(context, sandbox, std::move(request));
    } else {
      return {Forward(context, route, sandbox, std::move(request.json))};
    }
  }

  // If `caller` is empty, the sandbox must have public ports.
  std::unique_ptr<ByteStream> ConnectToPort(const std::optional<AuthenticatedCaller>& caller,
                                            const SandboxId& sandbox, uint16_t port);
  PortToken IssuePortToken(const AuthenticatedCaller& caller, const SandboxId& sandbox);
  // The secret of the sandbox's node, which every gateway knows, and which lasts as long as the
  // node.
  std::string SigningKeyOf(const SandboxId& sandbox);

  // These ask every node that is not lost.
  SandboxList Find(const GatewayRequestContext& context, const FindRequest& request);
  Nothing Trim(const GatewayRequestContext& context);

  // These report what the gateway already knows.
  Health CheckHealth();
  NodeInfo Describe();
  ClusterStatus Status(const AuthenticatedCaller& caller);
  [[nodiscard]] MetricsPage CollectMetrics(const AuthenticatedCaller& caller) const;

 private:
  // A request that any node which meets `requirements` could handle.
  struct PlacementRequest {
    HttpRequest request;
    ProjectName project;
    api::Idempotency effect = api::Idempotency::kOnce;
    NodeRequirements requirements;
    Footprint footprint;
    Footprint reserved;  // For the later members of the sandbox's group.
    std::shared_ptr<const AuthorizedImage> image;
  };

  PlacementRequest Prepare(const GatewayRequestContext& context, const api::UntypedRoute& route,
                           std::string body, const std::string& image,
                           const std::vector<Digest>& layers);
  static void SetRequirements(PlacementRequest& placement, const AuthenticatedCaller& caller,
                              const Runtime& runtime, BackendKind usual);
  // The private functions that return a string return the JSON of a node's reply.
  void HoldSnapshot(const ProjectName& project, const std::string& request,
                    const std::string& reply);
  std::string Place(PlacementRequest placement);
  std::optional<std::string> FindEarlierReply(const std::vector<std::shared_ptr<MemberNode>>& nodes,
                                              const HttpRequest& request);
  std::optional<HttpResponse> SendToNode(MemberNode& node, PlacementRequest& placement);
  [[noreturn]] void ThrowNoCapacity(const NodeRequirements& requirements,
                                    const std::optional<Error>& refusal);
  std::shared_ptr<MemberNode> FindNode(const SandboxId& sandbox);
  std::shared_ptr<MemberNode> RequireNode(const SandboxId& sandbox);
  std::string Forward(const GatewayRequestContext& context, const api::UntypedRoute& route,
                      const SandboxId& sandbox, std::string body);
  JsonEncoded<SandboxList> Fork(const GatewayRequestContext& context, const SandboxId& sandbox,
                                JsonEncoded<ForkRequest> request);
  void SendToAllNodes(const HttpRequest& request, const std::function<void(std::string)>& take);
  [[nodiscard]] int Count(NodeState state) const;
  [[nodiscard]] NodeInfo DescribeReadyNodes() const;

  ClusterStateProvider& cluster_state_;
  NodeRegistry& registry_;
  int64_t placed_ = 0;
  int64_t refused_ = 0;
};

}  // namespace dsec::cluster
