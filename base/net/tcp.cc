#include "base/net/tcp.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <string>

#include "base/error.h"
#include "base/text.h"

namespace dsec::inline base {
namespace {

void Enable(const Fd& socket, int level, int option, int value = 1) {
  setsockopt(socket.get(), level, option, &value, sizeof(value));
}

// Accepted connections inherit its options.
Fd TcpSocket(const IpEndpoint& endpoint) {
  Fd made(socket(endpoint.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made) return made;
  Enable(made, IPPROTO_TCP, TCP_NODELAY);
  Enable(made, SOL_SOCKET, SO_KEEPALIVE);
  // A peer that has vanished is noticed after two minutes, not after two hours.
  Enable(made, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  Enable(made, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  Enable(made, IPPROTO_TCP, TCP_KEEPCNT, 6);
  return made;
}

std::string DescribeEndpoint(const IpEndpoint& endpoint) {
  return endpoint.address.Text() + " port " + std::to_string(endpoint.port);
}

// The buffer is allocated for each read, so that an idle connection uses no memory.
void CopyToEnd(Stream& from, Stream& to, const std::function<void()>& on_data) {
  for (;; Yield()) {
    from.AwaitReadable();
    std::string buffer(KiB(64).count, '\0');
    buffer.resize(from.Read(buffer));
    if (buffer.empty()) break;
    to.Write(buffer);
    on_data();
  }
  shutdown(to.fd(), SHUT_WR);
}

}  // namespace

HostAndPort HostAndPort::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  const std::optional<uint16_t> port = ParseNumber<uint16_t>(text.substr(colon + 1));
  if (!port) throw Error(Code::kInvalid, "expected HOST:PORT, not '" + std::string(text) + "'");
  std::string host = Replace(
      Replace(text.substr(0, colon == std::string_view::npos ? 0 : colon), "[", ""), "]", "");
  return {host.empty() ? "127.0.0.1" : std::move(host), *port};
}

std::string HostAndPort::Text() const {
  return (Contains(host, ":") ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

std::vector<IpEndpoint> ResolveEndpoint(std::string_view text) {
  const HostAndPort where = HostAndPort::Parse(text);
  if (const auto address = IpAddress::Parse(where.host)) return {{*address, where.port}};
  std::vector<IpEndpoint> endpoints;
  for (const IpAddress& address : Offload([&] { return ResolveName(where.host); })) {
    endpoints.push_back({address, where.port});
  }
  if (endpoints.empty()) throw Error(Code::kInvalid, "there is no host '" + where.host + "'");
  return endpoints;
}

Stream ListenTcp(const IpEndpoint& endpoint) {
  Stream listener = BindTcp(endpoint);
  StartListening(listener);
  return listener;
}

Stream BindTcp(const IpEndpoint& endpoint) {
  Fd listener = TcpSocket(endpoint);
  Check(listener.get(), "create a socket");
  Enable(listener, SOL_SOCKET, SO_REUSEADDR);
  SocketAddress address = endpoint.For(endpoint.family());
  const std::string shown = DescribeEndpoint(endpoint);
  Check(bind(listener.get(), address.get(), address.size), "listen on", shown);
  return Stream(std::move(listener));
}

void StartListening(Stream& bound) {
  const std::string shown = DescribeEndpoint(IpEndpoint::OfSocket(bound.fd()));
  Check(listen(bound.fd(), SOMAXCONN), "listen on", shown);
}

std::string PeerAddressOf(const Stream& connection) {
  SocketAddress address;
  getpeername(connection.fd(), address.get(), &address.size);
  const std::optional<IpEndpoint> peer = IpEndpoint::Of(address);
  return peer ? peer->address.Text() : "unknown";
}

std::optional<Stream> ConnectTcp(const IpEndpoint& endpoint, Deadline deadline) {
  int cause = ETIMEDOUT;
  SocketAddress address = endpoint.For(endpoint.family());
  if (Fd made = TcpSocket(endpoint);
      !made || (connect(made.get(), address.get(), address.size) != 0 && errno != EINPROGRESS)) {
    cause = errno;
  } else if (Stream stream(std::move(made)); stream.AwaitWritable(deadline)) {
    socklen_t size = sizeof(cause);
    getsockopt(stream.fd(), SOL_SOCKET, SO_ERROR, &cause, &size);
    if (cause == 0) return stream;
  }
  errno = cause;
  return std::nullopt;
}

IpAddress OwnAddressTowards(const IpEndpoint& peer) {
  // Connecting a datagram socket sends nothing, and only chooses the route.
  const Fd probe(Check(socket(peer.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0), "create a socket"));
  SocketAddress address = peer.For(peer.family());
  Check(connect(probe.get(), address.get(), address.size), "find a route to", peer.address.Text());
  return IpEndpoint::OfSocket(probe.get()).address;
}

void BreakWhenUnacknowledged(int socket) {
  constexpr int kMilliseconds = 60'000;
  setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &kMilliseconds, sizeof(kMilliseconds));
}

void AbortConnection(int socket) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
  shutdown(socket, SHUT_RDWR);
}

void CopyBothWays(Stream& one, Stream& other, const std::function<void()>& on_data) {
  FiberGroup copying;
  copying.Spawn([&] { CopyToEnd(one, other, on_data); });
  copying.Spawn([&] { CopyToEnd(other, one, on_data); });
  // Either peer may break its connection at any time, which is not an error here.
  Succeeds([&] { copying.Join(); });
}

}  // namespace dsec::inline base
