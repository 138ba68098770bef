// Ends the sandboxes that pass their disk limit, and keeps any sandbox from filling the disk for
// the others. SandboxMaintenance owns it.
//
// Where the kernel does not enforce the limit, the node measures each sandbox from time to time. A
// measurement can take seconds, in which a sandbox could write gigabytes. So the guard also watches
// the free space, which is cheap to read. When that runs low, the guard freezes the sandboxes, with
// their time limits, until it has measured them and has made room.

#pragma once

#include "cluster/node/sandbox_table.h"

namespace dsec::cluster {

class DiskGuard {
 public:
  // `scratch` is where sandboxes write. Starts to watch the free space there.
  DiskGuard(SandboxTable& sandbox_table, Path scratch);

  // Measures the sandboxes that may have written, while they run. Call it repeatedly.
  void MeasureActiveSandboxes();

 private:
  using Entries = std::vector<std::shared_ptr<HostedSandboxEntry>>;

  // Returns how soon it must be called again.
  Duration CheckFreeSpace();
  void FreezeAndMakeRoom();
  void Freeze(const Entries& entries);
  void AwaitRemovalOfEnded(const Entries& entries);
  [[nodiscard]] Entries RankForEnding(Entries entries) const;
  [[nodiscard]] bool IsShortOfRoom() const { return RoomOnDisk(scratch_) < kDiskReserve; }

  SandboxTable& sandbox_table_;
  Path scratch_;
  Bytes room_at_last_full_scan_;
  Bytes most_room_seen_;
  Bytes freeze_below_;
  bool keeps_frozen_ = false;
  size_t frozen_ = 0;
  FiberCondition may_thaw_;
  FiberGroup freezing_;
  FiberGroup watching_;
};

}  // namespace dsec::cluster
