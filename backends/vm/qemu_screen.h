#pragma once

#include "backends/vm/computer.h"

namespace dsec::backend {

// A full VM's screen, keyboard and mouse, which QEMU itself provides.
class QemuScreen final : public Screen {
 public:
  explicit QemuScreen(Computer& computer) : computer_(computer) {}

  Screenshot Look() override;
  void Press(const KeysRequest& request) override;
  void Point(const MouseRequest& request) override;

 private:
  void Ask(const std::string& command, const Json& arguments);
  void Send(const char* type, const Json& event);

  Computer& computer_;
};

}  // namespace dsec::backend
