// The node's side of a slot (pool_plan.h).

#pragma once

#include <map>
#include <memory>

#include "backends/container/supervisor.h"
#include "backends/fncall/interpreter.h"

namespace dsec::backend {

// What tells the network namespace of `pid` from others, or 0 if it has gone.
ino_t NetworkOf(pid_t pid);

// It serves another call only if the last has left no trace. A network keeps too many, from closing
// connections to counters, so it is given up as soon as a call opens any socket but a Unix one.
class Slot {
 public:
  using Directory = std::map<ino_t, Slot*>;  // By network.

  explicit Slot(Directory& directory) : directory_(directory) {}
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot() { directory_.erase(network_); }

  void Start(ContainerHost& host, Cloner& pool, const PoolFilters& filters,
             Interpreter& interpreter, Limits limits);

  Child Spawn(const CallPlan& plan, const Fd& channel, const Fd& root);
  // Until cancelled.
  void Supervise(int pidfd, Egress& egress, IncidentLog& incidents);
  // From a fork of the interpreter.
  void Take(const InterceptedCall& call);
  std::shared_ptr<NameServer> LendNetwork();

  // Blocks.
  bool IsAsNew() { return !is_spent_ && cgroup().IsAsNew(); }
  Cgroup& cgroup() { return member_.cgroup(); }

 private:
  Directory& directory_;
  ino_t network_ = 0;
  PoolMember member_;
  std::optional<Stream> listener_;
  std::shared_ptr<NameServer> names_;
  Supervisor* supervisor_ = nullptr;
  bool is_spent_ = false;
};

}  // namespace dsec::backend
