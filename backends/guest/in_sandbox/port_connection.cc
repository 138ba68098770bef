#include "backends/guest/in_sandbox/port_connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>

#include "backends/guest/protocol/protocol.h"
#include "base/error.h"

namespace dsec::guest {
namespace {

// Empty if the port is closed. On loopback, only a server with a full backlog does not answer at
// once. That connection is returned while it is pending, and its first write waits for it.
template <class Address>
Fd ConnectOnLoopback(int family, const Address& address) {
  Fd made(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made) return {};
  if (connect(made.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 &&
      errno != EINPROGRESS) {
    return {};
  }
  constexpr int kMillisecondsForRefusal = 10;
  pollfd state{.fd = made.get(), .events = POLLOUT};
  if (poll(&state, 1, kMillisecondsForRefusal) > 0 && (state.revents & POLLERR) != 0) return {};
  const int enabled = 1;
  setsockopt(made.get(), IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof(enabled));
  return made;
}

}  // namespace

PortConnection::PortConnection(uint16_t port)
    : socket_(ConnectOnLoopback(AF_INET, sockaddr_in{.sin_family = AF_INET,
                                                     .sin_port = htons(port),
                                                     .sin_addr = {htonl(INADDR_LOOPBACK)}})) {
  if (!socket_) {
    socket_ = ConnectOnLoopback(AF_INET6, sockaddr_in6{.sin6_family = AF_INET6,
                                                       .sin6_port = htons(port),
                                                       .sin6_addr = in6addr_loopback});
  }
  if (!socket_) {
    throw Error(Code::kConflict,
                "nothing listens on port " + std::to_string(port) + " of the sandbox");
  }
}

void PortConnection::QueueOutput(std::string_view bytes) {
  unsent_ += bytes;
  Pump();
}

void PortConnection::CloseWrite() { shutdown(socket_.get(), SHUT_WR); }

void PortConnection::Close() {
  socket_.Close();
  unsent_.clear();
  has_input_ended_ = true;
}

void PortConnection::RequireWritable() const {
  if (has_write_failed_) throw Error(Code::kConflict, "the server has closed the connection");
}

std::string PortConnection::TakeReceived() {
  if (received_.empty() && has_read_failed_) {
    throw Error(Code::kConflict, "the server has reset the connection");
  }
  return std::exchange(received_, {});
}

void PortConnection::Watch(std::vector<pollfd>& fds) const {
  if (!has_news()) fds.push_back({.fd = socket_.get(), .events = POLLIN});
  if (!is_output_sent()) fds.push_back({.fd = socket_.get(), .events = POLLOUT});
}

void PortConnection::Pump() {
  if (!is_output_sent()) {
    const ssize_t count = send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) has_write_failed_ = true;
    unsent_.erase(0, has_write_failed_ ? unsent_.size() : std::max<ssize_t>(count, 0));
  }
  if (has_news()) return;
  int available = 0;
  ioctl(socket_.get(), FIONREAD, &available);
  received_.resize(std::clamp<size_t>(available, 1, kLargestPortPiece.count));
  const ssize_t count = recv(socket_.get(), received_.data(), received_.size(), 0);
  has_read_failed_ = count < 0 && errno != EAGAIN;
  has_input_ended_ = count == 0 || has_read_failed_;
  received_.resize(std::max<ssize_t>(count, 0));
}

}  // namespace dsec::guest
