// Serves E2B's API on a node's or gateway's own address, by calling dsec's routes through a
// SandboxService. `dsec node serve --e2b` and `dsec cluster serve --e2b` create it. docs/e2b.md
// lists what it covers.
//
// E2B has three kinds of server, and the adapter tells from a request which one is meant:
//   the API                     any other path than dsec's own, with the header x-api-key
//   a daemon in each sandbox    port 49983 of a sandbox, with the header x-access-token
//   the sandbox's own servers   any other port of a sandbox
// A request names a sandbox and a port in two headers, or as its host, PORT-ID.DOMAIN.

#pragma once

#include <memory>

#include "cluster/compat/e2b/templates/template_build_table.h"
#include "cluster/sandbox_service.h"
#include "sdk/server/token_listener.h"

namespace dsec::cluster::e2b {

class E2bAdapter {
 public:
  // `own_url` is the address at which clients reach the server.
  E2bAdapter(SandboxService& service, TemplateBuildSettings builds, const ServerUrl& own_url);
  E2bAdapter(const E2bAdapter&) = delete;
  E2bAdapter& operator=(const E2bAdapter&) = delete;
  ~E2bAdapter();

  // An OwnAuthenticationHandler. It returns nullopt for a request that is for dsec's own API.
  std::optional<HttpResponse> Answer(const HttpRequest& request,
                                     const std::function<void()>& on_authenticated);

 private:
  class Router;
  std::unique_ptr<Router> router_;
};

// What a node or gateway gives its TokenListener: it answers the requests for sandboxes' ports, and
// those of E2B's SDK. If `adapter` is null, it tells the SDK that E2B's API is not served.
OwnAuthenticationHandler HandlerForE2bAndPorts(SandboxService& service, E2bAdapter* adapter);

}  // namespace dsec::cluster::e2b
