// A TCP connection from the guest to a server in the same sandbox, whose bytes the node reads and
// writes through the guest's channel. Ports therefore work alike on every backend, and need no
// network interface. The guest's request loop (guest_server.cc) owns these.

#pragma once

#include <poll.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/os/fd.h"

namespace dsec::guest {

class PortConnection {
 public:
  // Connects to 127.0.0.1, or else to ::1. Throws kConflict if nothing listens on the port.
  explicit PortConnection(uint16_t port);

  void QueueOutput(std::string_view bytes);
  void CloseWrite();
  void Close();
  // Throws if the server has stopped reading.
  void RequireWritable() const;
  // Empty at the end of the stream. Throws if the connection broke instead.
  std::string TakeReceived();

  // For the event loop, which polls what Watch adds, and then calls Pump.
  void Watch(std::vector<pollfd>& fds) const;
  void Pump();

  [[nodiscard]] bool has_news() const { return !received_.empty() || has_input_ended_; }
  [[nodiscard]] bool is_output_sent() const { return unsent_.empty(); }

 private:
  Fd socket_;
  std::string received_;
  std::string unsent_;
  bool has_input_ended_ = false;
  bool has_read_failed_ = false;
  bool has_write_failed_ = false;
};

}  // namespace dsec::guest
