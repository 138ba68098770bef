// Requests nodes from a NodeProvider as demand grows, and releases the nodes that are no longer
// needed. `dsec cluster serve` and PrivateCluster run it.

#pragma once

#include <map>

#include "cluster/gateway/demand_tracker.h"
#include "cluster/scaling/node_provider.h"
#include "cluster/scaling/scaling_settings.h"

namespace dsec::cluster {

class Scaler {
 public:
  Scaler(NodeRegistry& registry, DemandTracker& demand_tracker, NodeProvider& provider,
         ScalingSettings settings, Notify notify, std::function<Deadline()> now = Clock::now);

  // Calls Step a few times a second.
  [[noreturn]] void RunLoop();
  // Requests or releases nodes to match the demand, unless it is backing off after an error.
  void Step();
  // Releases all the machines, and waits a while for them to end.
  void ReleaseAll();

 private:
  struct TrackedAllocation {
    RequestedMachine machine;
    bool has_joined = false;
    bool is_released = false;  // So its end is no failure.

    [[nodiscard]] bool is_pending() const {
      return !has_joined && !is_released && machine.state == RequestedMachine::State::kPending;
    }
  };

  void Reconcile();
  void Refresh();
  void MoveMachinesToBurstPool();
  void ReleaseMachinesThatCannotStart();
  void Release(TrackedAllocation& pending);
  void NoteFailure(const RequestedMachine& machine);
  void BackOffAfter(const Error& error);
  int64_t CountWantedNodes();
  [[nodiscard]] int64_t CountStartingNodes() const;
  void Submit(NodePool pool);
  void ScaleUp(int64_t count);
  void ScaleDown(int64_t count);

  NodeRegistry& registry_;
  DemandTracker& demand_tracker_;
  NodeProvider& provider_;
  ScalingSettings settings_;
  Notify notify_;
  std::function<Deadline()> now_;
  std::map<std::string, TrackedAllocation> machines_;
  Deadline refreshed_;
  int cores_per_node_ = 0;
  int failures_ = 0;  // Allocations in a row that ended without joining, or could not start.
  bool has_had_machines_ = false;
  Deadline last_had_nodes_;
  Deadline backoff_until_;
  Deadline last_needed_;     // The last time at which there were no surplus nodes.
  int64_t most_wanted_ = 0;  // The highest number of nodes wanted since `last_needed_`.
};

}  // namespace dsec::cluster
