// The node's side of spawn_plan.h.

#pragma once

#include <optional>
#include <span>

#include "backends/container/spawn_plan.h"
#include "base/child.h"
#include "base/semaphore.h"

namespace dsec::backend {

// The descriptors that the process at the other end is ready with. Throws why it is not.
std::vector<Fd> AwaitReady(Stream& socket);

// Where the node sees it. Throws if it has been reaped.
pid_t PidOf(const Child& clone);

// A process that clones others on request.
class Cloner {
 public:
  Cloner(Child process, Fd socket) : process_(std::move(process)), socket_(std::move(socket)) {}

  Child Clone(std::string_view request, std::span<const int> fds);

  bool IsAlive() { return !process_.WaitUntil(Clock::now()); }
  Stream& socket() { return socket_; }

 private:
  Child process_;
  Stream socket_;
  Semaphore turn_;
};

// The one that clones containers (spawner_main.cc). It is started again if it dies.
class Spawner {
 public:
  // It has the network of the container with the pidfd `neighbour`, or else the host's.
  explicit Spawner(const IdSpace& ids, bool shun_siblings, std::optional<int> neighbour = {})
      : ids_(ids), shun_siblings_(shun_siblings), neighbour_(neighbour) {}

  // `fds` are as SpawnPlan lists them.
  Child Spawn(const SpawnPlan& plan, std::span<const int> fds);

  // A user namespace with the sandboxes' id map.
  const Fd& IdNamespace();

 private:
  void Restart();

  IdSpace ids_;
  bool shun_siblings_;
  std::optional<int> neighbour_;
  Semaphore turn_;
  std::optional<Cloner> cloner_;
  Fd id_namespace_;
};

}  // namespace dsec::backend
