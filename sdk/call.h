// A client's side of one route.

#pragma once

#include <string>

#include "base/json.h"
#include "sdk/routes.h"
#include "sdk/transport.h"

namespace dsec {

struct Envelope {
  std::string id;  // For the route's "{id}".
  OperationId operation;
  std::string acknowledged;
};

// Returns the body of a success, and throws the error of anything else.
std::string CallPath(Transport& transport, std::string_view method, std::string_view path,
                     std::string body, const Envelope& envelope);

template <class Request, class Reply>
Reply CallRoute(Transport& transport, const api::Route<Request, Reply>& route,
                const Request& request, const Envelope& envelope = {}) {
  std::string body = std::is_same_v<Request, Nothing> ? "" : ToJson(request);
  return FromJson<Reply>(CallPath(transport, route.method, route.path, std::move(body), envelope));
}

}  // namespace dsec
