// The client's end of QMP, QEMU's protocol of control. Nothing that QEMU says is trusted.

#pragma once

#include <span>
#include <string>

#include "base/json.h"
#include "base/stream.h"

namespace dsec::backend {

// For one fiber at a time.
class Monitor {
 public:
  explicit Monitor(Fd socket) : socket_(std::move(socket)) {}

  // Returns the command's result. It can be asked again after a passed `deadline`.
  Json Ask(const std::string& command, const Json& arguments, std::span<const int> fds,
           Deadline deadline);

 private:
  Json Exchange(Json request, std::span<const int> fds, Deadline deadline);
  Json ReadMessage(Deadline deadline);

  Stream socket_;
  uint64_t requests_ = 0;
  std::string received_;
};

}  // namespace dsec::backend
