// Answers the system calls that a container's filter hands to the node (syscall_filter.h).
//
// A refused call is recorded. A connect is looked at: if it is for the outside, and allowed, the
// node dials, and connects the caller's socket to itself. So every program has the network without
// a setting. Any other goes on to the kernel, and that the caller may change the address meanwhile
// gains it nothing: its network namespace leads nowhere.

#pragma once

#include <memory>

#include "backends/network/name_server.h"

struct seccomp_notif;  // NOLINT(readability-identifier-naming): the kernel's name.

namespace dsec::backend {

class Supervisor {
 public:
  // `pidfd` is the container's first process. Without `names`, it has the host's network.
  Supervisor(Fd listener, int pidfd, std::shared_ptr<NameServer> names, Egress& egress,
             IncidentLog& incidents);

  // Until the container's last process is gone.
  void Run();

 private:
  void Connect(const seccomp_notif& call);
  void ConnectOutside(const seccomp_notif& call, const Endpoint& asked);
  Stream Tether(const Fd& socket, const Endpoint& asked) const;
  void Finish(const seccomp_notif& call, int cause);
  void LeaveToKernel(const seccomp_notif& call);

  Stream listener_;
  int pidfd_;
  std::shared_ptr<NameServer> names_;
  Egress& egress_;
  IncidentLog& incidents_;
  std::shared_ptr<void> membership_;
  FiberGroup connections_;
};

}  // namespace dsec::backend
