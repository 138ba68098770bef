// Renews sandboxes, so that however long a model takes, those of a living runner never count as
// idle. One fiber serves them all: a stack for each would be a tenth of the runner's memory.

#pragma once

#include <map>

#include "base/fiber.h"
#include "sdk/client.h"

namespace dsec {

class Renewals {
 public:
  Renewals();

  // `evacuate` must not wait.
  void Begin(const Sandbox& sandbox, std::function<void()> evacuate);
  void End(const SandboxId& id) { renewals_.erase(id); }
  // Calls that for each sandbox on one of these nodes.
  void Evacuate(const std::vector<std::string>& nodes);

 private:
  struct Renewal {
    Sandbox sandbox;
    Deadline due;
    std::function<void()> evacuate;
  };

  [[noreturn]] void KeepRenewing();

  std::map<SandboxId, Renewal> renewals_;
  Deadline next_look_ = kNever;  // No renewal is due before it.
  Condition brought_forward_;
  FiberGroup fibers_;
};

}  // namespace dsec
