// Sockets and pipes whose waits let other fibers run, and Unix domain sockets. HTTP, child
// processes and the backends are built on them.

#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/fiber/fiber.h"
#include "base/os/fd.h"
#include "base/os/file.h"

namespace dsec::inline base {

// Read and Write throw kUnavailable if the deadline passes or the connection breaks.
class Stream {
 public:
  explicit Stream(Fd fd);

  // Returns the number of bytes read, which is 0 at the end of the stream.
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
  FdReadinessWaiter poller_;
};

// In both functions, the 107-byte limit of a socket address applies only to the last component of
// `path`. ListenUnix replaces any file at `path`, and only the socket's owner can connect.
Stream ListenUnix(const Path& path);
// Empty if nothing listens there.
std::optional<Stream> ConnectUnix(const Path& path);

Stream Accept(Stream& listener);

}  // namespace dsec::inline base
