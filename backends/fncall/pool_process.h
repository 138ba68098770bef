// The node's handle on one process of an FnCall pool. PoolInterpreter and FnCallSlot each own one.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/container/container_host.h"
#include "backends/spawner/pool_protocol.h"

namespace dsec::backend {

// The seccomp filters of slots and interpreters, compiled once for each node.
struct PoolFilters {
  // Every call can learn the interpreter's token, so it differs from the slots' random token.
  static constexpr FilterBypassToken kInterpreterBypassToken = 0x64736563;

  static PoolFilters Compile();

  FilterBypassToken slot_bypass_token = 0;
  std::string slot;
  std::string interpreter;
};

// A process of a pool, in a cgroup of its own.
class PoolProcess {
 public:
  PoolProcess() = default;
  PoolProcess(const PoolProcess&) = delete;
  PoolProcess& operator=(const PoolProcess&) = delete;
  ~PoolProcess();

  // Has `pool` clone the process. The request carries the member's socket, `fds`, and the cgroup's
  // join files, in that order. Returns the file descriptors of the member's ready message.
  std::vector<Fd> Start(ContainerHost& host, CloneClient& pool, const PoolMemberPlan& plan,
                        const ResourceLimits& limits, std::vector<int> fds);

  CloneClient& process() { return *process_; }
  Cgroup& cgroup() { return *cgroup_; }

 private:
  std::unique_ptr<Cgroup> cgroup_;
  std::unique_ptr<CloneClient> process_;
};

}  // namespace dsec::backend
