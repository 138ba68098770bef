#include "base/tcp.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <string>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

void Enable(const Fd& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof(on));
}

// Accepted connections inherit its options.
Fd TcpSocket(const Endpoint& endpoint) {
  Fd made(socket(endpoint.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made) return made;
  Enable(made, IPPROTO_TCP, TCP_NODELAY);
  Enable(made, SOL_SOCKET, SO_KEEPALIVE);
  return made;
}

// An idle connection holds no buffer.
void CopyToEnd(Stream& from, Stream& to) {
  for (;; Yield()) {
    from.AwaitReadable();
    std::string buffer(KiB(64).count, '\0');
    buffer.resize(from.Read(buffer));
    if (buffer.empty()) break;
    to.Write(buffer);
  }
  shutdown(to.fd(), SHUT_WR);
}

}  // namespace

std::vector<Endpoint> ResolveEndpoint(std::string_view text) {
  const size_t colon = text.rfind(':');
  const std::optional<uint16_t> port = ParseNumber<uint16_t>(text.substr(colon + 1));
  if (!port) throw Error(Code::kInvalid, "expected HOST:PORT, not '" + std::string(text) + "'");
  std::string host = Replace(
      Replace(text.substr(0, colon == std::string_view::npos ? 0 : colon), "[", ""), "]", "");
  if (host.empty()) host = "127.0.0.1";
  std::vector<Endpoint> endpoints;
  for (const IpAddress& address : Offload([&] { return ResolveName(host); })) {
    endpoints.push_back({address, *port});
  }
  if (endpoints.empty()) throw Error(Code::kInvalid, "there is no host '" + host + "'");
  return endpoints;
}

Stream ListenTcp(const Endpoint& endpoint) {
  Fd listener = TcpSocket(endpoint);
  Check(listener.get(), "create a socket");
  Enable(listener, SOL_SOCKET, SO_REUSEADDR);
  SocketAddress address = endpoint.For(endpoint.family());
  const std::string shown = endpoint.address.Text() + " port " + std::to_string(endpoint.port);
  Check(bind(listener.get(), address.get(), address.size), "listen on", shown);
  Check(listen(listener.get(), SOMAXCONN), "listen on", shown);
  return Stream(std::move(listener));
}

std::optional<Stream> ConnectTcp(const Endpoint& endpoint, Deadline deadline) {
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

void Splice(Stream& one, Stream& other) {
  FiberGroup copying;
  copying.Spawn([&] { CopyToEnd(one, other); });
  copying.Spawn([&] { CopyToEnd(other, one); });
  BestEffort([&] { copying.Join(); });
}

}  // namespace dsec
