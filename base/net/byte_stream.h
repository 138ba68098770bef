// A two-way stream of bytes, whatever carries it: a socket, an upgraded HTTP connection, or the
// channel to a sandbox's guest. The code that forwards a sandbox's ports uses it.

#pragma once

#include <string>
#include <string_view>

#include "base/fiber/stream.h"

namespace dsec::inline base {

// One fiber may read while another writes. Both throw if the stream breaks.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // Waits for the next bytes. The result is empty at the end of the stream.
  virtual std::string Read() = 0;
  virtual void Write(std::string_view bytes) = 0;
  // Tells the peer that nothing more will be written.
  virtual void CloseWrite() = 0;
};

class SocketByteStream final : public ByteStream {
 public:
  explicit SocketByteStream(Stream socket) : socket_(std::move(socket)) {}

  std::string Read() override;
  void Write(std::string_view bytes) override { socket_.Write(bytes); }
  void CloseWrite() override;

 private:
  Stream socket_;
};

// Copies data and end-of-stream in both directions. Returns when both have ended, when a stream
// breaks, or when one direction has ended and the other has been silent for a minute.
void CopyBothWays(ByteStream& one, ByteStream& other);

}  // namespace dsec::inline base
