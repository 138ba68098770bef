// Sends requests to one repository of an OCI registry, and logs in when the registry asks for it.
// Image imports and the store in a registry use it. Calls block, and are safe from any
// thread.

#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/net/web_transfer.h"
#include "envspec/oci/registry_login.h"
#include "sdk/config/home.h"

namespace dsec::envspec {

struct RegistryRepository {
  std::string host;  // With its port, if it has one.
  std::string name;
  // Whether the registry may speak plain HTTP, or have a certificate that is not trusted.
  bool is_insecure = false;

  // Splits "HOST/NAME". As with Docker, a registry on this machine counts as insecure.
  static RegistryRepository Parse(std::string_view text);
  // Also makes it insecure if `build.insecure_registries` lists its host.
  [[nodiscard]] RegistryRepository AsConfiguredIn(const Home& home) const;
};

// The parameters of one scheme in a WWW-Authenticate header, by name in lower case. The result is
// empty if the header does not offer `scheme`, which must be in lower case.
std::optional<std::map<std::string, std::string>> ParseAuthChallenge(std::string_view header,
                                                                     std::string_view scheme);

class RegistrySession {
 public:
  // `rate_limit_patience` is as in WebTransfer, and applies to every request.
  explicit RegistrySession(RegistryRepository repository, Duration rate_limit_patience = {})
      : repository_(std::move(repository)), rate_limit_patience_(rate_limit_patience) {}

  // The URL of `transfer` is relative to the repository, as in "manifests/latest", or else it is a
  // location that the registry has named. Returns for every status.
  WebTransferResult Send(WebTransfer transfer);
  // The same, but a failure throws its RegistryError.
  WebTransferResult Require(WebTransfer transfer);

 private:
  struct Connection {
    std::string origin;  // Such as "https://registry.example.org".
    WebTlsOptions tls;
    std::string authorization;  // The header's value, or empty.
  };

  Connection Connect();
  // Returns a new value for the Authorization header, or nothing if there is none to try.
  std::optional<std::string> Authorize(const Connection& connection, const std::string& challenge);
  [[nodiscard]] std::string FetchToken(const Connection& connection,
                                       std::map<std::string, std::string> challenge,
                                       const std::optional<RegistryLogin>& login) const;

  const RegistryRepository repository_;
  const Duration rate_limit_patience_;
  std::mutex mutex_;
  std::optional<Connection> connection_;
};

// The error for a response that is a failure, with the registry's own words. Its code is kBusy for
// a rate limit, kUnavailable for a server's error, kForbidden, kNotFound or kInvalid.
Error RegistryError(const WebTransferResult& response);

}  // namespace dsec::envspec
