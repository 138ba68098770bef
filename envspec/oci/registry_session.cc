#include "envspec/oci/registry_session.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "base/codec/json.h"
#include "base/net/url.h"
#include "base/os/fd.h"
#include "sdk/config/site_config.h"

namespace dsec::envspec {
namespace {

struct TokenResponse {
  std::string token;
  std::string access_token;

  static void Fields(auto& self, auto&& field) {
    field("token", self.token);
    field("access_token", self.access_token);
  }
};

struct RegistryComplaint {
  std::string message;

  static void Fields(auto& self, auto&& field) { field("message", self.message); }
};

struct RegistryComplaints {
  std::vector<RegistryComplaint> errors;

  static void Fields(auto& self, auto&& field) { field("errors", self.errors); }
};

std::string BasicAuthorization(const RegistryLogin& login) {
  return "Basic " + EncodeBase64(login.user + ":" + login.password);
}

// Removes a quoted or a plain value from the front of `text`, and returns it.
std::string ConsumeChallengeValue(std::string_view& text) {
  std::string value;
  const bool is_quoted = ConsumePrefix(text, "\"");
  for (; !text.empty() && text[0] != (is_quoted ? '"' : ','); text.remove_prefix(1)) {
    if (is_quoted && text[0] == '\\' && text.size() > 1) text.remove_prefix(1);
    value += text[0];
  }
  ConsumePrefix(text, "\"");
  return value;
}

}  // namespace

RegistryRepository RegistryRepository::Parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::string host(text.substr(0, slash));
  const std::optional<WebUrl> url = WebUrl::Parse("https://" + host);
  if (!url || url->has_credentials || slash == std::string_view::npos || slash + 1 == text.size()) {
    throw Error(Code::kInvalid, "a repository must be written as HOST/NAME");
  }
  const std::optional<IpAddress> address = IpAddress::Parse(url->host);
  return {.host = host,
          .name = std::string(text.substr(slash + 1)),
          .is_insecure = url->host == "localhost" || (address && address->is_loopback())};
}

RegistryRepository RegistryRepository::AsConfiguredIn(const Home& home) const {
  const std::optional<Toml> build = ReadConfig(home, "build");
  const std::optional<Toml> hosts = build ? build->Find("insecure_registries") : std::nullopt;
  return {host, name, is_insecure || (hosts && std::ranges::count(hosts->Strings(), host) > 0)};
}

std::optional<std::map<std::string, std::string>> ParseAuthChallenge(std::string_view header,
                                                                     std::string_view scheme) {
  std::optional<std::map<std::string, std::string>> parameters;
  while (!header.empty()) {
    if (ConsumePrefix(header, " ") || ConsumePrefix(header, ",")) continue;
    const std::string word = Lower(header.substr(0, header.find_first_of(" ,=")));
    header.remove_prefix(word.size());
    if (ConsumePrefix(header, "=")) {
      std::string value = ConsumeChallengeValue(header);
      if (parameters) (*parameters)[word] = std::move(value);
    } else if (parameters) {
      break;  // The next scheme begins.
    } else if (word == scheme) {
      parameters.emplace();
    }
  }
  return parameters;
}

RegistrySession::Connection RegistrySession::Connect() {
  const std::scoped_lock lock(mutex_);
  if (connection_) return *connection_;
  const std::string host =
      repository_.host == "docker.io" ? "registry-1.docker.io" : repository_.host;
  Connection made{.origin = "https://" + host, .tls = FindRegistryCertificates(repository_.host)};
  if (repository_.is_insecure) {
    made.tls.trusts_any_server = true;
    if (!Succeeds([&] { PerformTransfer({.url = made.origin + "/v2/", .tls = made.tls}); })) {
      made.origin = "http://" + host;
      PerformTransfer({.url = made.origin + "/v2/"});  // So that an outage is not remembered.
    }
  }
  return connection_.emplace(std::move(made));
}

std::string RegistrySession::FetchToken(const Connection& connection,
                                        std::map<std::string, std::string> challenge,
                                        const std::optional<RegistryLogin>& login) const {
  const std::string realm = challenge["realm"];
  const std::optional<WebUrl> url = WebUrl::Parse(realm);
  if (!url || (!url->is_secure && !repository_.is_insecure)) {
    throw Error(Code::kForbidden,
                fmt::format("the registry's token server '{:.200}' does not use HTTPS", realm));
  }
  if (challenge["scope"].empty()) challenge["scope"] = "repository:" + repository_.name + ":pull";
  std::string query = "service=" + EscapeUrlText(challenge["service"]);
  for (const std::string_view scope : Words(challenge["scope"])) {
    query += "&scope=" + EscapeUrlText(scope);
  }

  WebTransfer request{.url = realm, .tls = connection.tls};
  Fd form;
  if (login && !login->identity_token.empty()) {
    form = SealedFile("form", query + "&grant_type=refresh_token&client_id=dsec&refresh_token=" +
                                  EscapeUrlText(login->identity_token));
    request.method = "POST";
    request.headers = {"Content-Type: application/x-www-form-urlencoded"};
    request.body = FilePart::WholeOf(form.get());
  } else {
    request.url += (Contains(realm, "?") ? "&" : "?") + query;
    request.follows_redirects = true;
    if (login) request.headers = {"Authorization: " + BasicAuthorization(*login)};
  }
  const WebTransferResult response = PerformTransfer(request);
  if (!response.ok()) throw RegistryError(response).Within("cannot log in");
  TokenResponse tokens;
  if (!Succeeds([&] { tokens = FromJson<TokenResponse>(response.body); })) {
    throw Error(Code::kUnavailable, "the registry's token server did not answer with a token");
  }
  return tokens.token.empty() ? tokens.access_token : tokens.token;
}

std::optional<std::string> RegistrySession::Authorize(const Connection& connection,
                                                      const std::string& challenge) {
  const std::scoped_lock lock(mutex_);
  std::string& current = connection_.value().authorization;
  if (current != connection.authorization) return current;  // Another thread has just logged in.
  // The login is read each time, since those of cloud registries expire within hours.
  const std::optional<RegistryLogin> login = FindRegistryLogin(repository_.host, repository_.name);
  if (auto bearer = ParseAuthChallenge(challenge, "bearer")) {
    return current = "Bearer " + FetchToken(connection, std::move(*bearer), login);
  }
  if (!login || current == BasicAuthorization(*login)) return std::nullopt;
  return current = BasicAuthorization(*login);
}

WebTransferResult RegistrySession::Send(WebTransfer transfer) {
  // A token may expire, or be replaced by another thread's with a narrower scope.
  constexpr int kMostLogins = 3;
  Connection connection = Connect();
  if (transfer.url.starts_with('/')) {
    transfer.url.insert(0, connection.origin);
  } else if (!HasWebScheme(transfer.url)) {
    transfer.url = fmt::format("{}/v2/{}/{}", connection.origin, repository_.name, transfer.url);
  }
  transfer.tls = connection.tls;
  transfer.rate_limit_patience = rate_limit_patience_;
  if (!transfer.url.starts_with(connection.origin + "/")) return PerformTransfer(transfer);
  for (int logins = 0;; ++logins) {
    WebTransfer authorized = transfer;
    if (!connection.authorization.empty()) {
      authorized.headers.push_back("Authorization: " + connection.authorization);
    }
    WebTransferResult response = PerformTransfer(authorized);
    // Only the registry itself may ask for the login, and not a server that it redirects to.
    if (response.was_redirected || logins == kMostLogins) return response;
    std::string challenge = response.Header("www-authenticate");
    // Amazon ECR refuses an expired login with 400 or 403, and gives no challenge.
    if ((response.status == 400 || response.status == 403) && logins == 0 &&
        !connection.authorization.empty()) {
      challenge = PerformTransfer({.url = connection.origin + "/v2/", .tls = connection.tls})
                      .Header("www-authenticate");
    } else if (response.status != 401) {
      return response;
    }
    auto authorization = Authorize(connection, challenge);
    if (!authorization) return response;
    connection.authorization = std::move(*authorization);
  }
}

WebTransferResult RegistrySession::Require(WebTransfer transfer) {
  WebTransferResult response = Send(std::move(transfer));
  if (!response.ok()) throw RegistryError(response);
  return response;
}

Error RegistryError(const WebTransferResult& response) {
  std::string message = fmt::format("the registry answers with HTTP {}", response.status);
  Succeeds([&] {
    const std::string said = FromJson<RegistryComplaints>(response.body).errors.at(0).message;
    message = fmt::format("{:.500} (HTTP {})", said, response.status);
  });
  switch (response.status) {
    case 401:
    case 403:
    case 405:
      return {Code::kForbidden, message};
    case 404:
      return {Code::kNotFound, message};
    case 429:
      return {Code::kBusy, message};
    default:
      return {
          response.status >= 500 || response.status == 408 ? Code::kUnavailable : Code::kInvalid,
          message};
  }
}

}  // namespace dsec::envspec
