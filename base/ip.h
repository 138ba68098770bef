// Internet addresses, of both versions.

#pragma once

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dsec {

// Version 4 is held as ::ffff:a.b.c.d, so that each address has one form.
struct IpAddress {
  std::array<uint8_t, 16> bytes{};

  static constexpr IpAddress V4(uint8_t a, uint8_t b, uint8_t c, uint8_t d) {
    return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, a, b, c, d}};
  }
  // Only the usual notations: not "127.1" or "0x7f000001".
  static std::optional<IpAddress> Parse(std::string_view text);

  [[nodiscard]] bool is_v4() const;
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] std::string Text() const;

  auto operator<=>(const IpAddress&) const = default;
};

struct IpRange {
  IpAddress first;
  int prefix = 128;  // In bits, of all 128.

  // "10.0.0.0/8", "fd00::/8" or one address.
  static std::optional<IpRange> Parse(std::string_view text);

  [[nodiscard]] bool Contains(const IpAddress& address) const;
};

// An Endpoint as system calls take it.
struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

struct Endpoint {
  IpAddress address;
  uint16_t port = 0;

  // Empty for any other family.
  static std::optional<Endpoint> Of(const SocketAddress& address);
  // Where `socket` is bound.
  static Endpoint OfSocket(int socket);

  [[nodiscard]] int family() const { return address.is_v4() ? AF_INET : AF_INET6; }
  // For a socket of `socket_family`: one of version 6 also reaches version 4.
  [[nodiscard]] SocketAddress For(int socket_family) const;

  bool operator==(const Endpoint&) const = default;
};

// Both block. A name that does not resolve has no addresses.
std::vector<IpAddress> ResolveName(const std::string& name);
std::vector<IpAddress> OwnAddresses();

}  // namespace dsec
