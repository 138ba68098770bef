// Passes HTTP requests and WebSockets to a server in a sandbox. Nodes and gateways call it for
// /v1/sandboxes/ID/ports/PORT/, and E2B's adapter calls it for E2B's host names and headers.
//
// The server is hostile. It gets none of dsec's tokens, and its responses cannot act on the address
// of dsec's API. The API token does not open a port, so that a client which follows a redirect from
// the sandbox has nothing to send to another route.

#pragma once

#include <optional>
#include <string>

#include "cluster/sandbox_service.h"
#include "sdk/server/token_listener.h"

namespace dsec::cluster {

struct PortAddress {
  SandboxId sandbox;
  uint16_t port = 0;
  // Whether the request's host name is that of this port alone. Otherwise a browser or a cookie jar
  // would take the API and all sandboxes for one site.
  bool has_own_host_name = false;
};

// `request` is one that an OwnAuthenticationHandler got, with the target that the server is to see.
// Throws kDenied for a bad token, kLost for a missing sandbox, and kConflict for a closed port.
HttpResponse ForwardToPort(SandboxService& service, const PortAddress& address, HttpRequest request,
                           const std::function<void()>& on_authenticated);

// An OwnAuthenticationHandler for /v1/sandboxes/ID/ports/PORT/PATH.
std::optional<HttpResponse> AnswerIfPortRequest(SandboxService& service, const HttpRequest& request,
                                                const std::function<void()>& on_authenticated);

}  // namespace dsec::cluster
