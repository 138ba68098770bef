// Asks Slurm for nodes as the backlog grows, and gives back those that are not needed. Which
// machines they are, when they come and when they are taken away is Slurm's affair.

#pragma once

#include <map>

#include "cluster/gateway/authority.h"
#include "cluster/slurm/node_job.h"
#include "cluster/slurm/queue.h"

namespace dsec {

class Scaler {
 public:
  Scaler(Authority& authority, NodeJob job, Notify notify);

  [[noreturn]] void Keep();
  // Cancels all the allocations, and waits a while for them to end.
  void ReleaseAll();

 private:
  struct Tracked {
    Allocation allocation;
    bool has_joined = false;
  };

  void Step();
  void Refresh();
  void NoteFailure(const std::string& id);
  void Obstruct(const Error& error);
  int64_t Wanted();
  [[nodiscard]] int64_t Coming() const;
  void Grow(int64_t count);
  void Shrink(int64_t count);
  [[nodiscard]] bool IsBurst(const Allocation& allocation) const;

  Fleet& fleet_;
  Backlog& backlog_;
  NodeJob job_;
  Notify notify_;
  SlurmQueue queue_;
  std::map<std::string, Tracked> allocations_;
  Deadline refreshed_;
  int cores_per_node_ = 0;
  int failures_ = 0;  // Allocations in a row that ended without joining.
  Deadline obstructed_until_;
  Deadline last_needed_;     // When there last were no more nodes than wanted,
  int64_t most_wanted_ = 0;  // and the most that have been wanted since.
};

}  // namespace dsec
