// The node's side of one FnCall pool (spawner/pool_protocol.h): its processes and its idle slots.
// The FnCall backend starts pools on demand.

#pragma once

#include <map>
#include <memory>

#include "backends/container/container.h"
#include "backends/fncall/fncall_slot.h"
#include "backends/fncall/interpreter.h"
#include "backends/host/idle_object_pool.h"

namespace dsec::backend {

// A pool serves the calls that have the same image, environment, user, Python modules and priority.
class FnCallPool : public std::enable_shared_from_this<FnCallPool> {
 public:
  // Throws kInvalid if the plan's modules cannot be preloaded.
  FnCallPool(ContainerHost& host, const PoolFilters& filters, const SandboxPlan& plan);

  // Returns resources that use an idle slot, or else a new slot. They keep the pool alive.
  std::unique_ptr<ContainerResourceProvider> AcquireSlot(const ResourceLimits& limits);
  // Removes the slots that have been free for this long.
  void Trim(Duration unused) { free_.TakeOlderThan(unused); }

  bool IsAlive() {
    return !reaper_->WaitUntil(Clock::now()) && process_->IsAlive() && interpreter_->IsAlive();
  }
  [[nodiscard]] size_t CountDescriptors() const { return 6 + (4 * slots_.size()); }

 private:
  class SlotResources;

  std::unique_ptr<FnCallSlot> MakeSlot(const ResourceLimits& limits);
  void Dispatch(const InterceptedSyscall& call);

  ContainerHost& host_;
  const PoolFilters& filters_;
  std::shared_ptr<const void> image_hold_;
  // The order of destruction matters: the reaper cannot exit until the node has reaped the other
  // members of its PID namespace.
  std::unique_ptr<CloneClient> process_;
  std::optional<ChildProcess> reaper_;
  FnCallSlot::SlotsByNetwork slots_;
  std::unique_ptr<PoolInterpreter> interpreter_;
  IdleObjectPool<FnCallSlot> free_;
};

}  // namespace dsec::backend
