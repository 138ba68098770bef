// Finds the user's login and certificates for a registry, where Docker, Podman and skopeo keep
// them. RegistrySession uses it. Every call blocks.

#pragma once

#include <optional>
#include <string>

#include "base/net/web_transfer.h"

namespace dsec::envspec {

struct RegistryLogin {
  std::string user;
  std::string password;
  std::string identity_token;  // An OAuth refresh token, which takes the password's place.
};

// Reads REGISTRY_AUTH_FILE if that is set, and otherwise Podman's auth.json and then Docker's
// config.json. It runs the credential helper that a file names.
std::optional<RegistryLogin> FindRegistryLogin(const std::string& host,
                                               const std::string& repository);

// Reads the first certs.d folder that is there for `host`.
WebTlsOptions FindRegistryCertificates(const std::string& host);

}  // namespace dsec::envspec
