// The HTTP adapters for the routes that only the first gateway can answer: projects, tokens, the
// store and the nodes' heartbeats. Gateway is given one of the two.

#pragma once

#include <functional>

#include "cluster/gateway/first_gateway_state.h"
#include "cluster/gateway/follower_gateway_state.h"
#include "sdk/client/http_routing.h"

namespace dsec::cluster {

// The caller's role has already been checked.
using FirstGatewayRoutes = std::function<HttpResponse(RoutedRequest&, const AuthenticatedCaller&)>;

FirstGatewayRoutes AnswerAsFirstGateway(FirstGatewayState& state);
// Forwards each request with the caller's own token, which the first gateway checks again. While
// that is away, the follower itself answers what a job needs.
FirstGatewayRoutes ForwardToFirstGateway(FollowerGatewayState& state);

}  // namespace dsec::cluster
