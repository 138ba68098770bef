#pragma once

#include <optional>
#include <span>

#include "backends/container/spawn_plan.h"
#include "base/child.h"
#include "base/semaphore.h"

namespace dsec::backend {

// The node's handle on its spawner (spawner_main.cc), which it starts again if it dies.
class Spawner {
 public:
  // It has the network of the container with the pidfd `neighbour`, or else the host's.
  explicit Spawner(const IdSpace& ids, std::optional<int> neighbour = {})
      : ids_(ids), neighbour_(neighbour) {
    Restart();
  }

  // The container's PID 1. `fds` are as SpawnPlan lists them.
  Child Spawn(const SpawnPlan& plan, std::span<const int> fds);

  [[nodiscard]] const Fd& id_namespace() const { return id_namespace_; }

 private:
  void Restart();
  Packet Exchange(std::string_view request, std::span<const int> fds);

  IdSpace ids_;
  std::optional<int> neighbour_;
  Semaphore turn_;
  std::unique_ptr<Stream> socket_;
  std::unique_ptr<Child> process_;
  Fd id_namespace_;
};

}  // namespace dsec::backend
