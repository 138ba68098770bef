// Answers the system calls that a container's filter hands to the node (syscall_filter.h).
//
// A refused call is recorded. A connect is looked at: if it is for the outside, and allowed, the
// node dials, and connects the caller's socket to itself. So every program has the network without
// a setting. Any other goes on to the kernel, and that the caller may change the address meanwhile
// gains it nothing: its network namespace leads nowhere.

#pragma once

#include <memory>

#include "backends/container/intercepted_call.h"
#include "backends/network/name_server.h"

namespace dsec::backend {

// Supervises the container that hands over its filter on `handover` (spawn_plan.h), until it is
// gone. `names` is set if it has a network of its own.
void SuperviseHandedOver(Fd handover, int pidfd, std::shared_ptr<NameServer>& names, Egress& egress,
                         IncidentLog& incidents);

class Supervisor {
 public:
  // `pidfd` is the container's first process. Without `names`, it has the host's network.
  Supervisor(int pidfd, std::shared_ptr<NameServer> names, Egress& egress, IncidentLog& incidents);

  // Answers the calls of one filter, until its last process is gone.
  void Serve(Stream& listener);
  // Answers one of a filter that other sandboxes share, without making those wait.
  void Take(const InterceptedCall& call);

  // Under a filter that hands over the opening of sockets.
  [[nodiscard]] bool has_used_network() const { return has_used_network_; }

 private:
  void Answer(const InterceptedCall& call);
  void Connect(const InterceptedCall& call);
  void ConnectOutside(const InterceptedCall& call, const Endpoint& asked);
  Stream Tether(const Fd& socket, const Endpoint& asked) const;

  int pidfd_;
  std::shared_ptr<NameServer> names_;
  Egress& egress_;
  IncidentLog& incidents_;
  std::shared_ptr<void> membership_;
  int refusals_ = 0;
  bool has_used_network_ = false;
  Semaphore turn_;
  FiberGroup connections_;
  FiberGroup taken_;
};

}  // namespace dsec::backend
