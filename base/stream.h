// Sockets and pipes whose waits let other fibers run.

#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/fd.h"
#include "base/fiber.h"
#include "base/file.h"

namespace dsec {

// A passed deadline, or a broken connection, throws kUnavailable.
class Stream {
 public:
  explicit Stream(Fd fd);

  // Returns 0 at the end.
  size_t Read(std::span<char> buffer, Deadline deadline = kNever);
  // For sockets only.
  void Write(std::string_view bytes, Deadline deadline = kNever);
  // Returns false if `deadline` passes with nothing to read.
  bool AwaitReadable(Deadline deadline = kNever) { return Await(Readiness::kReadable, deadline); }
  bool AwaitWritable(Deadline deadline = kNever) { return Await(Readiness::kWritable, deadline); }

  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  enum class Readiness : uint8_t { kReadable, kWritable };

  bool Await(Readiness readiness, Deadline deadline);

  Fd fd_;
  Poller poller_;
};

// Neither is bound by the 107 bytes of a socket address, but for the path's last part.
// The socket opens for its owner only, and replaces any file at `path`.
Stream ListenUnix(const Path& path);
// Empty if nothing listens there.
std::optional<Stream> ConnectUnix(const Path& path);

Stream Accept(Stream& listener);

}  // namespace dsec
