// IPv4 and IPv6 addresses, ranges and endpoints, and DNS lookups. TCP, TLS and the sandboxes'
// network policy use them.

#pragma once

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dsec::inline base {

// An IPv4 address is stored as ::ffff:a.b.c.d, so that each address has one representation.
struct IpAddress {
  std::array<uint8_t, 16> bytes{};

  static constexpr IpAddress V4(uint8_t a, uint8_t b, uint8_t c, uint8_t d) {
    return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, a, b, c, d}};
  }
  // Accepts only the standard notations, and not "127.1" or "0x7f000001".
  static std::optional<IpAddress> Parse(std::string_view text);

  [[nodiscard]] bool is_v4() const;
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] std::string Text() const;

  auto operator<=>(const IpAddress&) const = default;
};

struct IpRange {
  IpAddress first;
  int prefix = 128;  // In bits of the 128-bit form, so an IPv4 /8 is 104.

  // "10.0.0.0/8", "fd00::/8" or one address.
  static std::optional<IpRange> Parse(std::string_view text);

  [[nodiscard]] bool Contains(const IpAddress& address) const;
};

// An IpEndpoint as system calls take it.
struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

struct IpEndpoint {
  IpAddress address;
  uint16_t port = 0;

  // Empty unless the family is AF_INET or AF_INET6.
  static std::optional<IpEndpoint> Of(const SocketAddress& address);
  // Where `socket` is bound.
  static IpEndpoint OfSocket(int socket);

  [[nodiscard]] int family() const { return address.is_v4() ? AF_INET : AF_INET6; }
  // The address to use with a socket of `socket_family`. An IPv6 socket can also reach IPv4.
  [[nodiscard]] SocketAddress For(int socket_family) const;

  bool operator==(const IpEndpoint&) const = default;
};

// Both functions block the thread. The result is empty for a name that does not resolve.
std::vector<IpAddress> ResolveName(const std::string& name);
std::vector<IpAddress> OwnAddresses();

}  // namespace dsec::inline base
