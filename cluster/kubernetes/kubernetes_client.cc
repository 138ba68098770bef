#include "cluster/kubernetes/kubernetes_client.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/fiber/backoff.h"
#include "base/log.h"
#include "base/net/url.h"
#include "cluster/kubernetes/api_values.h"

namespace dsec::cluster {
namespace {

constexpr int kMostApiTries = 5;
constexpr Duration kApiTimeout = 30s;
constexpr Duration kLongestLogRequest = 4h;
// Credentials are renewed this long before they expire.
constexpr Duration kCredentialMargin = 10s;

constexpr int kStatusUnauthorized = 401;

std::string MemberOfStatus(const WebResponse& response, const std::string& pointer) {
  return TextAt(Json::parse(response.body, nullptr, /*allow_exceptions=*/false), pointer);
}

// A namespace with a quota answers "Conflict" to requests that update the quota at the same time.
bool MaySucceedLater(const WebResponse& response) {
  return response.status == 0 || response.status == 429 || response.status >= 500 ||
         (response.status == 409 && MemberOfStatus(response, "/reason") == "Conflict");
}

}  // namespace

KubernetesClient::KubernetesClient(KubernetesAccess access, const std::string& name_space)
    : access_(std::move(access)),
      namespace_(name_space.empty() ? access_.default_namespace : name_space) {}

std::string KubernetesClient::UrlOf(const KubernetesResource& resource,
                                    const std::string& name) const {
  return fmt::format("{}{}/namespaces/{}/{}{}{}", access_.server, resource.api,
                     EscapeUrlPath(namespace_), resource.name, name.empty() ? "" : "/",
                     EscapeUrlPath(name));
}

void KubernetesClient::Authenticate(WebRequest& request) {
  request.tls = access_.tls;
  request.tls_server_name = access_.tls_server_name;
  request.proxy = access_.proxy;
  // As kubectl does, send no credentials without TLS. Such a server is usually `kubectl proxy`.
  if (!access_.server.starts_with("https://")) return;
  std::string token = access_.token_file.empty()
                          ? access_.token
                          : ReadAll(OpenInput(access_.token_file).get(), MiB(1));
  if (access_.plugin && token.empty()) {
    const auto turn = plugin_turn_.Take();
    if (!plugin_credentials_ ||
        plugin_credentials_->expires.value_or(INFINITY) < UnixTime() + Seconds(kCredentialMargin)) {
      plugin_credentials_ = RunCredentialPlugin(*access_.plugin, access_);
    }
    token = plugin_credentials_->token;
    if (!plugin_credentials_->client_key.empty()) {
      request.tls.client_certificates = plugin_credentials_->client_certificates;
      request.tls.client_key = plugin_credentials_->client_key;
    }
  }
  token = Trim(WithoutByteOrderMark(token));
  if (!token.empty()) request.headers.push_back("Authorization: Bearer " + token);
  std::ranges::copy(access_.impersonation_headers, std::back_inserter(request.headers));
  for (const std::string& header : request.headers) {
    if (header.find_first_of("\r\n") == std::string::npos) continue;
    throw Error(Code::kInvalid, "a token or a name in the kubeconfig has more than one line");
  }
}

WebResponse KubernetesClient::SendOnce(WebRequest request) {
  Authenticate(request);
  WebResponse response = web_.Fetch(request);
  if (response.status == kStatusUnauthorized) plugin_credentials_.reset();
  // The date of a long response is that of its start.
  if (response.status != 0 && !request.on_body) server_time_ = response.date.value_or(UnixTime());
  return response;
}

WebResponse KubernetesClient::SendWithRetries(const WebRequest& request) {
  Backoff backoff(500ms, 4s);
  for (int tries = 1;; ++tries) {
    WebResponse response = SendOnce(request);
    if (response.status == kStatusUnauthorized && access_.plugin && tries == 1) continue;
    if (!MaySucceedLater(response) || tries == kMostApiTries) return response;
    LogDebug("retrying a request: " + FailureOf(response).message());
    SleepFor(std::clamp(response.retry_after, backoff.Next(), kApiTimeout));
  }
}

Error KubernetesClient::FailureOf(const WebResponse& response) const {
  if (response.status == 0) {
    return {Code::kUnsupported, fmt::format("cannot reach Kubernetes at {}: {}",
                                            WithoutPassword(access_.server), response.body)};
  }
  std::string message = MemberOfStatus(response, "/message");
  if (message.empty()) message = fmt::format("{} {:.300}", response.status, Trim(response.body));
  message = "Kubernetes answered: " + message;
  switch (response.status) {
    case kStatusUnauthorized:
      return {Code::kUnsupported, message, "check your credentials with: kubectl auth whoami"};
    case 404:
      return {Code::kNotFound, message};
    case 409:
      return {MaySucceedLater(response) ? Code::kUnsupported : Code::kConflict, message};
    default:
      return {Code::kUnsupported, message};
  }
}

Json KubernetesClient::Call(const WebRequest& request) {
  const WebResponse response = SendWithRetries(request);
  if (response.status / 100 != 2) throw FailureOf(response);
  return Within("the response of " + WithoutPassword(access_.server),
                [&] { return ParseJson(response.body); });
}

// Strict validation turns a misspelt field of the user's into an error.
Json KubernetesClient::Create(const KubernetesResource& resource, const Json& object) {
  return Call({.url = UrlOf(resource) + "?fieldValidation=Strict",
               .headers = {"Content-Type: application/json"},
               .body = Dump(object),
               .timeout = kApiTimeout});
}

Json KubernetesClient::Patch(const KubernetesResource& resource, const std::string& name,
                             const Json& patch) {
  return Call({.url = UrlOf(resource, name),
               .headers = {"Content-Type: application/merge-patch+json"},
               .body = Dump(patch),
               .timeout = kApiTimeout,
               .method = "PATCH"});
}

std::vector<Json> KubernetesClient::List(const KubernetesResource& resource,
                                         const std::string& selector) {
  const size_t value = selector.find('=') + 1;
  const std::string url =
      fmt::format("{}?limit=100&{}{}", UrlOf(resource), selector.substr(0, value),
                  EscapeUrlPath(selector.substr(value)));
  std::vector<Json> objects;
  for (std::string next;;) {
    const Json page = Call({.url = url + (next.empty() ? "" : "&continue=") + EscapeUrlPath(next),
                            .timeout = kApiTimeout});
    for (const Json& object : ValueAt(page, "/items")) objects.push_back(object);
    next = TextAt(page, "/metadata/continue");
    if (next.empty()) return objects;
  }
}

void KubernetesClient::Delete(const KubernetesResource& resource, const std::string& name) {
  const WebResponse response =
      SendWithRetries({.url = UrlOf(resource, name) + "?propagationPolicy=Background",
                       .timeout = kApiTimeout,
                       .method = "DELETE"});
  if (response.status / 100 != 2 && response.status != 404) throw FailureOf(response);
}

void KubernetesClient::ReadLog(const std::string& pod, const std::string& container, LogEnd end,
                               const std::function<void(std::string_view)>& on_text) {
  const bool follows = end == LogEnd::kWhenContainerExits;
  const WebResponse response = SendOnce(
      {.url = fmt::format("{}/log?container={}&follow={}", UrlOf(kPods, pod), container, follows),
       .timeout = follows ? kLongestLogRequest : Duration(5s),
       .on_body = on_text});
  if (response.status != 200) throw FailureOf(response);
}

}  // namespace dsec::cluster
