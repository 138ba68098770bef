#include "cluster/ports/port_proxy.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/net/reverse_proxy.h"
#include "cluster/ports/sandbox_token.h"
#include "sdk/client/http_routing.h"

namespace dsec::cluster {
namespace {

constexpr std::string_view kE2bPortTokenHeader = "e2b-traffic-access-token";

// An application may have its own use for `authorization` or `x-api-key`, so such a header is
// removed only if it holds a token of this server.
void RemoveTokens(const SandboxService& service, HttpHeaders& headers) {
  std::erase_if(headers, [&](const auto& header) {
    const auto& [name, value] = header;
    if (name.starts_with("dsec-") || name.starts_with("e2b-") ||
        (name == "x-access-token" && HasFormOfSandboxToken(value))) {
      return true;
    }
    const Digest with_scheme = TokenDigestOf({.headers = HttpHeaders{{"authorization", value}}});
    return service.IsValidToken(DigestOf(value)) ||
           (!with_scheme.empty() && service.IsValidToken(with_scheme));
  });
}

// Whether a response header would affect other hosts, or a reverse proxy in front of dsec.
bool ReachesBeyondOwnHost(const std::string& name, const std::string& value) {
  if (name != "set-cookie")
    return name.starts_with("x-accel-") || name == "x-sendfile" || name == "clear-site-data";
  const std::vector<std::string_view> parts = Split(value, ';');
  return std::any_of(parts.begin() + 1, parts.end(), [](std::string_view attribute) {
    return Lower(Trim(attribute)).starts_with("domain");
  });
}

// Whether a response header would affect later requests to the same host.
bool AffectsWholeHost(const std::string& name) {
  constexpr std::array kNames = {"set-cookie",
                                 "set-cookie2",
                                 "www-authenticate",
                                 "alt-svc",
                                 "strict-transport-security",
                                 "service-worker-allowed",
                                 "nel",
                                 "report-to"};
  return std::ranges::count(kNames, name) > 0;
}

void ConfineResponseHeaders(bool has_own_host_name, HttpHeaderList& headers) {
  std::erase_if(headers, [&](const auto& header) {
    return ReachesBeyondOwnHost(header.first, header.second) ||
           (!has_own_host_name && AffectsWholeHost(header.first));
  });
  // A browser then gives the page an origin of its own, apart from the API's.
  if (!has_own_host_name) headers.emplace_back("content-security-policy", "sandbox allow-scripts");
}

}  // namespace

HttpResponse ForwardToPort(SandboxService& service, const PortAddress& address, HttpRequest request,
                           const std::function<void()>& on_authenticated) {
  std::string token = request.Header(kPortTokenHeader);
  if (token.empty()) token = request.Header(kE2bPortTokenHeader);
  std::optional<Digest> api_token;
  if (!token.empty()) {
    api_token = VerifySandboxToken(service, SandboxTokenPurpose::kPorts, address.sandbox, token);
  }
  std::shared_ptr<ByteStream> server =
      service.ConnectToPort(api_token, address.sandbox, address.port);
  on_authenticated();
  RemoveTokens(service, request.headers);
  if (!address.has_own_host_name) {
    request.headers["host"] = fmt::format("localhost:{}", address.port);
    request.headers.erase("cookie");
  }
  return ForwardToUntrustedServer(
      std::move(request), std::move(server),
      std::bind_front(ConfineResponseHeaders, address.has_own_host_name));
}

std::optional<HttpResponse> AnswerIfPortRequest(SandboxService& service, const HttpRequest& request,
                                                const std::function<void()>& on_authenticated) {
  std::string_view rest = request.target;
  const auto take_segment = [&rest] {
    const std::string_view segment = rest.substr(0, rest.find_first_of("/?"));
    rest.remove_prefix(segment.size());
    return segment;
  };
  if (!ConsumePrefix(rest, "/v1/sandboxes/")) return std::nullopt;
  const SandboxId sandbox{std::string(take_segment())};
  if (!ConsumePrefix(rest, "/ports/")) return std::nullopt;
  HttpResponse response = ResponseOrFailure([&] {
    const std::optional<uint16_t> port = ParseNumber<uint16_t>(take_segment());
    if (!port) throw Error(Code::kInvalid, "the port must be a number up to 65535");
    HttpRequest forwarded = request;
    forwarded.target = fmt::format("{}{}", rest.starts_with('/') ? "" : "/", rest);
    return ForwardToPort(service, {sandbox, *port}, std::move(forwarded), on_authenticated);
  });
  LogIfFailed(request, response);
  return response;
}

}  // namespace dsec::cluster
