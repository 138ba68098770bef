// A sandbox's network policy, which is part of its Runtime, and the records with which a client
// reaches a server in a sandbox. docs/network.md describes the entries of an allowlist, and
// docs/sandboxes.md describes ports.

#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dsec {

enum class NetworkMode : uint8_t {
  kNone,
  kPublic,
  kAllowlist,
  kUnconfinedHost,  // The node's own network, loopback included. For build steps.
};
constexpr auto Names(NetworkMode /*unused*/) {
  return std::array{"none", "public", "allowlist", "host"};
}

struct Network {
  NetworkMode mode = NetworkMode::kNone;
  std::vector<std::string> allow;

  // "none", "public", or the entries with commas between them.
  [[nodiscard]] std::string Describe() const;

  static void Fields(auto& self, auto&& field) {
    field("mode", self.mode);
    field("allow", self.allow);
  }
};

// The node or gateway passes each HTTP request for /v1/sandboxes/ID/ports/PORT/PATH on to that port
// of the sandbox, as a request for /PATH. The request must have the sandbox's port token in this
// header.
inline constexpr std::string_view kPortTokenHeader = "dsec-port-token";

// Opens the ports of one sandbox, and nothing else. It is valid for as long as the sandbox exists
// and the token that asked for it is valid.
struct PortToken {
  std::string token;

  static void Fields(auto& self, auto&& field) { field("token", self.token); }
};

// Asks for a TCP connection to a port of the sandbox's loopback address. The response has the
// status 101, and the HTTP connection then carries the bytes of the TCP connection.
struct TunnelRequest {
  uint16_t port = 0;

  static void Fields(auto& self, auto&& field) { field("port", self.port); }
};

}  // namespace dsec
