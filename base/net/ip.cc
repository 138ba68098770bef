#include "base/net/ip.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>

#include <algorithm>
#include <cstring>

#include "base/defer.h"
#include "base/error.h"
#include "base/text.h"

namespace dsec::inline base {
namespace {

constexpr size_t kV4Offset = 12;

void AddAddress(std::vector<IpAddress>& addresses, const sockaddr* given) {
  if (given == nullptr || (given->sa_family != AF_INET && given->sa_family != AF_INET6)) return;
  SocketAddress copy;
  std::memcpy(copy.get(), given,
              given->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
  addresses.push_back(IpEndpoint::Of(copy).value().address);
}

}  // namespace

std::optional<IpAddress> IpAddress::Parse(std::string_view text) {
  const std::string whole(text);
  IpAddress address = V4(0, 0, 0, 0);
  const bool parsed = inet_pton(AF_INET, whole.c_str(), &address.bytes[kV4Offset]) == 1 ||
                      inet_pton(AF_INET6, whole.c_str(), address.bytes.data()) == 1;
  return parsed && whole.find('\0') == std::string::npos ? std::optional(address) : std::nullopt;
}

bool IpAddress::is_v4() const { return IpRange{V4(0, 0, 0, 0), 96}.Contains(*this); }

bool IpAddress::is_loopback() const {
  return is_v4() ? bytes[kV4Offset] == 127 : *this == Parse("::1");
}

std::string IpAddress::Text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes.at(is_v4() ? kV4Offset : 0), text.data(),
                   text.size());
}

std::optional<IpRange> IpRange::Parse(std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, '/');
  const std::optional<IpAddress> first = IpAddress::Parse(parts[0]);
  if (!first || parts.size() > 2) return std::nullopt;
  if (parts.size() == 1) return IpRange{*first};
  const int implied = parts[0].find(':') == std::string_view::npos ? 96 : 0;
  const std::optional<uint8_t> prefix = ParseNumber<uint8_t>(parts[1]);
  if (!prefix || implied + *prefix > 128) return std::nullopt;
  return IpRange{*first, implied + *prefix};
}

bool IpRange::Contains(const IpAddress& address) const {
  for (int byte = 0; byte * 8 < prefix; ++byte) {
    const int ignored = std::max(0, (byte * 8) + 8 - prefix);
    if ((first.bytes.at(byte) ^ address.bytes.at(byte)) >> ignored != 0) return false;
  }
  return true;
}

std::optional<IpEndpoint> IpEndpoint::Of(const SocketAddress& address) {
  IpEndpoint endpoint{.address = IpAddress::V4(0, 0, 0, 0)};
  if (sockaddr_in v4{}; address.storage.ss_family == AF_INET) {
    std::memcpy(&v4, &address.storage, sizeof(v4));
    std::memcpy(&endpoint.address.bytes[kV4Offset], &v4.sin_addr, sizeof(v4.sin_addr));
    endpoint.port = ntohs(v4.sin_port);
  } else if (sockaddr_in6 v6{}; address.storage.ss_family == AF_INET6) {
    std::memcpy(&v6, &address.storage, sizeof(v6));
    std::memcpy(endpoint.address.bytes.data(), &v6.sin6_addr, sizeof(v6.sin6_addr));
    endpoint.port = ntohs(v6.sin6_port);
  } else {
    return std::nullopt;
  }
  return endpoint;
}

IpEndpoint IpEndpoint::OfSocket(int socket) {
  SocketAddress bound;
  Check(getsockname(socket, bound.get(), &bound.size), "examine a socket");
  return Of(bound).value_or(IpEndpoint());
}

SocketAddress IpEndpoint::For(int socket_family) const {
  SocketAddress result;
  const auto fill = [&](const auto& specific) {
    result.size = sizeof(specific);
    std::memcpy(&result.storage, &specific, sizeof(specific));
  };
  if (socket_family == AF_INET) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&v4.sin_addr, &address.bytes[kV4Offset], sizeof(v4.sin_addr));
    fill(v4);
  } else {
    sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
    std::memcpy(&v6.sin6_addr, address.bytes.data(), sizeof(v6.sin6_addr));
    fill(v6);
  }
  return result;
}

std::vector<IpAddress> ResolveName(const std::string& name) {
  if (name.ends_with(".invalid")) return {};  // RFC 6761: no name server need be asked.
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return {};
  const Defer release([&] { freeaddrinfo(found); });
  std::vector<IpAddress> addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    AddAddress(addresses, each->ai_addr);
  }
  return addresses;
}

std::vector<IpAddress> OwnAddresses() {
  ifaddrs* found = nullptr;
  Check(getifaddrs(&found), "list the host's addresses");
  const Defer release([&] { freeifaddrs(found); });
  std::vector<IpAddress> addresses;
  for (const ifaddrs* each = found; each != nullptr; each = each->ifa_next) {
    AddAddress(addresses, each->ifa_addr);
  }
  return addresses;
}

}  // namespace dsec::inline base
