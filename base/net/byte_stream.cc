#include "base/net/byte_stream.h"

#include <sys/socket.h>

#include "base/error.h"

namespace dsec::inline base {

std::string SocketByteStream::Read() {
  socket_.AwaitReadable();  // An idle connection holds no buffer.
  std::string bytes(KiB(64).count, '\0');
  bytes.resize(socket_.Read(bytes));
  return bytes;
}

void SocketByteStream::CloseWrite() { shutdown(socket_.fd(), SHUT_WR); }

void CopyBothWays(ByteStream& one, ByteStream& other) {
  constexpr Duration kHalfClosedTimeout = 1min;
  Deadline last_data;
  const auto copy = [&last_data](ByteStream& from, ByteStream& to) {
    for (std::string bytes; !(bytes = from.Read()).empty(); Yield()) {
      to.Write(bytes);
      last_data = Clock::now();
    }
    to.CloseWrite();
    last_data = Clock::now();
  };
  FiberGroup copying;
  copying.Spawn([&] { copy(one, other); });
  copying.Spawn([&] { copy(other, one); });
  // Either peer may break its connection at any time, which is not an error here.
  Succeeds([&] {
    copying.Join(1);
    while (!copying.Join(0, last_data + kHalfClosedTimeout)) {
      if (Clock::now() >= last_data + kHalfClosedTimeout) return;
    }
  });
}

}  // namespace dsec::inline base
