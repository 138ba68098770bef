// One QEMU process, contained as a sandbox is, and its monitor. Nothing that it says is trusted.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backends/container/container_host.h"
#include "backends/network/name_server.h"
#include "backends/vm/jail.h"
#include "backends/vm/monitor.h"
#include "base/json.h"

namespace dsec::backend {

// Throws kUnsupported, naming `package`. It looks in /usr/sbin too.
Path FindSystemProgram(const std::string& name, const std::string& package);
Path FindQemu();

class Qemu {
 public:
  struct Launch {
    std::vector<std::string> arguments;
    Jail jail;
    const Fd& memory;
    const Fd& channel;
    Cgroup& cgroup;
    Egress& egress;
    bool unconfined_network = false;
    std::function<void()> on_exit;  // Unless it is destroyed first.
  };

  Qemu(ContainerHost& host, Launch launch);
  Qemu(const Qemu&) = delete;
  Qemu& operator=(const Qemu&) = delete;
  ~Qemu();

  // Runs a QMP command, and returns its result. Throws kInternal.
  Json Ask(const std::string& command, const Json& arguments, std::span<const int> fds = {});
  Json Ask(const std::string& command);
  // Has it load the state of its devices, and returns when it has.
  void Receive(const Fd& state);
  // Where it has the guest's physical `address` in its own memory.
  uint64_t Locate(uint64_t address);

  Child& process() { return *process_; }
  // The last lines of the guest's console and of QEMU's own complaints.
  [[nodiscard]] std::string ConsoleTail() const;

 private:
  void ReadConsole(Stream console);

  std::optional<Child> process_;
  std::optional<Monitor> monitor_;
  Semaphore turn_;
  std::string console_;
  std::shared_ptr<NameServer> names_;
  IncidentLog own_incidents_;  // QEMU's tries at system calls are not the agent's.
  FiberGroup watching_;
};

}  // namespace dsec::backend
