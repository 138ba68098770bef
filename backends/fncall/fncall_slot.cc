#include "backends/fncall/fncall_slot.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <fmt/format.h>

namespace dsec::backend {

ino_t NetworkNamespaceOf(pid_t pid) {
  struct stat status{};
  return stat(fmt::format("/proc/{}/ns/net", pid).c_str(), &status) == 0 ? status.st_ino : 0;
}

void FnCallSlot::Start(ContainerHost& host, CloneClient& pool, const PoolFilters& filters,
                       PoolInterpreter& interpreter, ResourceLimits limits) {
  ++limits.pids;  // For the slot's own process.
  const PoolMemberPlan plan{.member = PoolMemberRole::kSlot,
                            .syscall_filter = filters.slot,
                            .bypass_token = filters.slot_bypass_token,
                            .limits = host.ProcessLimitsOf(limits),
                            .python = interpreter.traits()};
  std::vector<Fd> ready = member_.Start(host, pool, plan, limits, {interpreter.socket()});
  listener_.emplace(std::move(ready.at(0)));
  const Fd network(Check(ioctl(ready.at(1).get(), SIOCGSKNS), "find a slot's network"));
  network_ = Stat(network.get()).st_ino;
  slots_by_network_[network_] = this;
  name_server_ = std::make_shared<NameServer>(std::move(ready[1]));
}

ChildProcess FnCallSlot::Spawn(const FnCallSpawnRequest& plan, const Fd& channel, const Fd& root) {
  return member_.process().Clone(Encode(plan), std::array{channel.get(), root.get()});
}

void FnCallSlot::Supervise(int pidfd, const SyscallHandlers& handlers) {
  SyscallSupervisor supervisor(pidfd, name_server_, handlers);
  supervisor_ = &supervisor;
  const Defer leave([&] {
    supervisor_ = nullptr;
    is_network_used_ = is_network_used_ || supervisor.has_used_network();
  });
  supervisor.Serve(*listener_);
}

void FnCallSlot::Take(const InterceptedSyscall& call) {
  supervisor_ != nullptr ? supervisor_->Take(call) : call.Finish(EPERM);
}

std::shared_ptr<NameServer> FnCallSlot::ShareNetwork() {
  is_network_used_ = true;
  return name_server_;
}

}  // namespace dsec::backend
