// Sends a typed request to a route and decodes the reply. Client, Trainer and the cluster's own
// clients use it.

#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "base/codec/json.h"
#include "sdk/api/routes.h"
#include "sdk/client/transport.h"

namespace dsec {

// The parts of a request that go into its path and headers. See routes.h for the headers.
struct RequestPathAndHeaders {
  std::string id;  // For the route's "{id}".
  OperationId operation;
  std::string acknowledged;
  bool is_first_try = false;
};

// For a caller that sends the request itself. `id` replaces the route's "{id}", and is not checked.
HttpRequest HttpRequestFor(const api::UntypedRoute& route, std::string body = "",
                           std::string_view id = "", HttpHeaders headers = {});
// Returns the body of a 200 response. For any other status, throws the error that it carries.
std::string BodyOrThrow(HttpResponse response);
std::string CallPath(Transport& transport, std::string_view method, std::string_view path,
                     std::string body, const RequestPathAndHeaders& metadata);
// Calls `request`, through ClientOptions::run_request if that is set.
void RunRequest(const Transport& transport, const std::function<void()>& request);

template <class Request, class Reply>
Reply CallRoute(Transport& transport, const api::Route<Request, Reply>& route,
                const Request& request, const RequestPathAndHeaders& metadata = {}) {
  std::optional<Reply> reply;
  RunRequest(transport, [&] {
    std::string body = std::is_same_v<Request, Nothing> ? "" : ToJson(request);
    reply.emplace(
        FromJson<Reply>(CallPath(transport, route.method, route.path, std::move(body), metadata)));
  });
  return std::move(reply).value();
}

// Calls api::kTunnel, with any further `headers`.
std::unique_ptr<ByteStream> OpenTunnel(Transport& transport, const SandboxId& sandbox,
                                       uint16_t port, HttpHeaders headers = {});

inline OperationId NewOperation() { return {RandomHex(24)}; }

// Sends the requests whose results a node stores together: those of one sandbox, or all stateless
// calls. If a request needs an operation id and has none, this class generates the id, and
// acknowledges it with the next request.
class RouteCaller {
 public:
  explicit RouteCaller(std::shared_ptr<Transport> transport, std::string id = "")
      : transport_(std::move(transport)), id_(std::move(id)) {}

  template <class Request, class Reply>
  Reply Call(const api::Route<Request, Reply>& route, const Request& request,
             const OperationId& operation) {
    const bool ours = operation.empty() && route.effect == api::Idempotency::kOnce;
    RequestPathAndHeaders metadata = MetadataFor(ours ? NewOperation() : operation);
    metadata.is_first_try = ours;
    Reply reply = CallRoute(*transport_, route, request, metadata);
    if (ours) Acknowledge(metadata.operation);
    return reply;
  }

  void Acknowledge(const OperationId& operation);

  [[nodiscard]] const std::shared_ptr<Transport>& transport() const { return transport_; }

 private:
  RequestPathAndHeaders MetadataFor(const OperationId& operation);

  std::shared_ptr<Transport> transport_;
  std::string id_;
  std::mutex mutex_;
  std::string acknowledged_;
};

}  // namespace dsec
