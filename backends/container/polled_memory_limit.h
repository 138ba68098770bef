// Enforces a container's memory limit on a node that has no memory cgroup to divide, such as an
// ordinary user's in a Slurm job. It adds up the memory of the container's processes in /proc, and
// kills the largest process if the sum is over the limit. Container owns one where it is needed.

#pragma once

#include <functional>

#include "backends/container/container_host.h"

namespace dsec::backend {

class PolledMemoryLimit {
 public:
  // Returns the guest's folder in the host's /proc, or an empty Fd once the guest has ended.
  using GuestOpener = std::function<Fd()>;
  // A container that shares the files of another also has that container's /dev/shm.
  enum class DevShm : uint8_t { kOwn, kNeighbours };

  // Starts polling. `totals` must outlive this object.
  PolledMemoryLimit(PolledMemoryTotals& totals, Bytes limit, DevShm dev_shm,
                    GuestOpener open_guest);
  PolledMemoryLimit(const PolledMemoryLimit&) = delete;
  PolledMemoryLimit& operator=(const PolledMemoryLimit&) = delete;
  ~PolledMemoryLimit();

  // As Sandbox::TakeOomKillCause.
  OomKillCause TakeKillCause();
  // At the last poll.
  [[nodiscard]] Bytes used() const { return used_; }

 private:
  void Poll();
  void CheckForKillByHost();

  PolledMemoryTotals& totals_;
  Bytes limit_;
  DevShm dev_shm_;
  GuestOpener open_guest_;
  Bytes used_;
  Bytes memory_files_;  // Measured less often than the rest.
  int polls_ = 0;
  OomKillCause kill_cause_ = OomKillCause::kNo;
  // The process that the kernel would kill if the host ran out of memory, as a folder in /proc, and
  // the number of the host's OOM kills when that process was last seen.
  Fd largest_process_;
  uint64_t host_kills_ = 0;
  FiberGroup polling_;
};

}  // namespace dsec::backend
