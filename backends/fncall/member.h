// What the node has of a pool's interpreter, and of each slot.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/container/container_host.h"
#include "backends/fncall/pool_plan.h"

namespace dsec::backend {

// Compiled once for a node.
struct PoolFilters {
  // The interpreter's pass is known to every call, and so is another.
  static constexpr Pass kInterpreterPass = 0x64736563;

  static PoolFilters Compile();

  Pass slot_pass = 0;
  std::string slot;
  std::string interpreter;
};

// A process of a pool, in a cgroup of its own.
class PoolMember {
 public:
  PoolMember() = default;
  PoolMember(const PoolMember&) = delete;
  PoolMember& operator=(const PoolMember&) = delete;
  ~PoolMember();

  // `fds` go between its socket and the doors. Returns what it is ready with.
  std::vector<Fd> Start(ContainerHost& host, Cloner& pool, const MemberPlan& plan,
                        const Limits& limits, std::vector<int> fds);

  Cloner& process() { return *process_; }
  Cgroup& cgroup() { return *cgroup_; }

 private:
  std::unique_ptr<Cgroup> cgroup_;
  std::unique_ptr<Cloner> process_;
};

}  // namespace dsec::backend
