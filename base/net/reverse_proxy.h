// Forwards one HTTP request, or one WebSocket, to a server that is not trusted. Nodes and gateways
// use it for the ports of sandboxes.
//
// The client's connection is closed after the response. So the server never sees a later request
// of that client, which could carry a secret, and cannot answer one.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/net/http.h"

namespace dsec::inline base {

// Names are in lower case, and may repeat, as set-cookie does.
using HttpHeaderList = std::vector<std::pair<std::string, std::string>>;

// Returns the response that streams `request` to `server`, and the server's answer back. `request`
// must be one that an HttpEarlyHandler got. `edit_headers` may change the answer's headers.
HttpResponse ForwardToUntrustedServer(HttpRequest request, std::shared_ptr<ByteStream> server,
                                      std::function<void(HttpHeaderList&)> edit_headers);

}  // namespace dsec::inline base
