#include "sdk/client/route_caller.h"

#include <fmt/format.h>

#include "sdk/client/http_routing.h"

namespace dsec {

HttpRequest HttpRequestFor(const api::UntypedRoute& route, std::string body, std::string_view id,
                           HttpHeaders headers) {
  return {.method = std::string(route.method),
          .target = Replace(route.path, "{id}", id),
          .headers = std::move(headers),
          .body = std::move(body)};
}

std::string BodyOrThrow(HttpResponse response) {
  if (response.status == 200) return std::move(response.body);
  throw ErrorFromResponse(response);
}

std::string CallPath(Transport& transport, std::string_view method, std::string_view path,
                     std::string body, const RequestPathAndHeaders& metadata) {
  if (metadata.id.find_first_not_of("0123456789abcdef-") != std::string::npos) {
    throw Error(Code::kInvalid, fmt::format("'{}' is not a valid id", metadata.id));
  }
  if (body.size() > kLargestHttpBody.count) {
    throw Error(Code::kTooLarge, "the request is larger than " + Format(kLargestHttpBody));
  }
  HttpRequest message{.method = std::string(method),
                      .target = Replace(path, "{id}", metadata.id),
                      .body = std::move(body)};
  if (!message.body.empty()) message.headers["content-type"] = "application/json";
  if (!metadata.operation.empty()) {
    message.headers.emplace(api::kOperationHeader, metadata.operation.text);
  }
  if (!metadata.acknowledged.empty()) {
    message.headers.emplace(api::kAcknowledgeHeader, metadata.acknowledged);
  }
  if (metadata.is_first_try) message.headers.emplace(api::kFirstTryHeader, "1");
  return BodyOrThrow(transport.Exchange(std::move(message)));
}

void RunRequest(const Transport& transport, const std::function<void()>& request) {
  if (const auto& run_request = transport.options().run_request) {
    run_request(request);
  } else {
    request();
  }
}

std::unique_ptr<ByteStream> OpenTunnel(Transport& transport, const SandboxId& sandbox,
                                       uint16_t port, HttpHeaders headers) {
  std::unique_ptr<ByteStream> stream;
  const HttpResponse response =
      transport.Upgrade({.method = std::string(api::kTunnel.method),
                         .target = Replace(api::kTunnel.path, "{id}", sandbox.text),
                         .headers = std::move(headers),
                         .body = ToJson(TunnelRequest{port})},
                        stream);
  if (!stream) throw ErrorFromResponse(response);
  return stream;
}

void RouteCaller::Acknowledge(const OperationId& operation) {
  const std::lock_guard lock(mutex_);
  if (!acknowledged_.empty()) acknowledged_ += ',';
  acknowledged_ += operation.text;
}

RequestPathAndHeaders RouteCaller::MetadataFor(const OperationId& operation) {
  const std::lock_guard lock(mutex_);
  return {.id = id_, .operation = operation, .acknowledged = std::exchange(acknowledged_, {})};
}

}  // namespace dsec
