// One QEMU process, with its QMP connection and console. It runs in a container, like a sandbox,
// and nothing that it sends is trusted. QemuVm starts a new one for each boot or restore.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backends/container/container_host.h"
#include "backends/network/name_server.h"
#include "backends/vm/qemu_jail_files.h"
#include "backends/vm/qmp_client.h"
#include "base/codec/json.h"

namespace dsec::backend {

// Like FindProgram, but also looks in /usr/sbin. Throws kUnsupported, naming `package`.
Path FindSystemProgram(const std::string& name, const std::string& package);
Path FindQemu();

class QemuProcess {
 public:
  struct Launch {
    std::vector<std::string> arguments;
    QemuJailFiles jail;
    const Fd& memory;
    const Fd& channel;
    Cgroup& cgroup;
    EgressProxy& egress;
    bool unconfined_network = false;
    std::function<void()> on_exit;  // Not called if the QemuProcess is destroyed first.
  };

  QemuProcess(ContainerHost& host, Launch launch);
  QemuProcess(const QemuProcess&) = delete;
  QemuProcess& operator=(const QemuProcess&) = delete;
  ~QemuProcess();

  // Runs a QMP command, and returns its result. Throws kInternal.
  Json Ask(const std::string& command, const Json& arguments, std::span<const int> fds = {});
  Json Ask(const std::string& command);
  // Makes QEMU load saved device state, and waits until it has finished.
  void LoadDeviceState(const Fd& state);
  // Translates the VM's physical `address` to a virtual address in the QEMU process.
  uint64_t TranslateAddress(uint64_t address);

  ChildProcess& process() { return *process_; }
  // The last lines of the VM's console and of QEMU's own error messages.
  [[nodiscard]] std::string ConsoleTail() const;

 private:
  void ReadConsole(Stream console);

  std::optional<ChildProcess> process_;
  std::optional<QmpClient> monitor_;
  Semaphore qmp_lock_;
  std::string console_;
  std::shared_ptr<NameServer> names_;
  // Separate, since QEMU's blocked system calls are not the agent's.
  IncidentLog own_incidents_;
  FiberGroup watching_;
};

}  // namespace dsec::backend
