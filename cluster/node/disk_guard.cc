#include "cluster/node/disk_guard.h"

#include <algorithm>

namespace dsec::cluster {
namespace {

constexpr Duration kShortestMeasurementInterval = 200ms;
// With more room than this, no writer can fill the disk before the next ordinary check.
constexpr Bytes kAmpleRoom = GiB(4);
constexpr Duration kCheckIntervalWithLittleRoom = 5ms;
// Ending a sandbox that uses less would not help, since someone else has filled the disk.
constexpr Bytes kLeastUsageWorthEnding = MiB(16);
constexpr Duration kLongestWaitForFreezing = 500ms;
constexpr Duration kLongestWaitForRemoval = 30s;

// The room at which the sandboxes are next frozen: when half of what is above the reserve is gone.
Bytes NextFreezingLevel(Bytes room) {
  const uint64_t step = kLeastUsageWorthEnding.count;
  if (room < kDiskReserve) return {room.count - std::min(room.count, step)};
  const uint64_t half = (room.count - kDiskReserve.count) / 2;
  return {kDiskReserve.count + (half < step ? 0 : std::min(half, kAmpleRoom.count))};
}

void MeasureDiskOf(HostedSandboxEntry& entry) {
  entry.last_measured = Clock::now();
  entry.Maintain("measure the disk in use", [&] { entry.sandbox->handle().EnforceDiskLimit(); });
  entry.measure_duration = Clock::now() - entry.last_measured;
}

}  // namespace

DiskGuard::DiskGuard(SandboxTable& sandbox_table, Path scratch)
    : sandbox_table_(sandbox_table), scratch_(std::move(scratch)) {
  watching_.Spawn([this] {
    for (;;) {
      Duration interval = DiskFullMonitor::kInterval;
      BestEffort("keep room on the disk", [&] { interval = CheckFreeSpace(); });
      SleepFor(interval);
    }
  });
}

// Measures those in use, and all of them whenever free space has dropped noticeably. At most a
// twentieth of the time is spent on measuring any one sandbox.
void DiskGuard::MeasureActiveSandboxes() {
  const Bytes room = RoomOnDisk(scratch_);
  const bool is_filling = room.count + MiB(64).count < room_at_last_full_scan_.count;
  if (is_filling || room > room_at_last_full_scan_) room_at_last_full_scan_ = room;

  Entries due;
  for (const auto& [id, entry] : sandbox_table_.all()) {
    const Duration since = Clock::now() - entry->last_measured;
    const bool is_used = entry->requests > 0 || entry->last_request > entry->last_measured;
    if (since > std::max(kShortestMeasurementInterval, 20 * entry->measure_duration) &&
        (is_used || is_filling || since > 1min)) {
      due.push_back(entry);
    }
  }
  for (const auto& entry : due) MeasureDiskOf(*entry);
}

Duration DiskGuard::CheckFreeSpace() {
  const Bytes room = RoomOnDisk(scratch_);
  most_room_seen_ = std::max(most_room_seen_, room);
  freeze_below_ = std::max(freeze_below_, NextFreezingLevel(room));
  if (room < freeze_below_) {
    freeze_below_ = {};
    FreezeAndMakeRoom();
  }
  return room > kAmpleRoom || sandbox_table_.all().empty() ? DiskFullMonitor::kInterval
                                                           : kCheckIntervalWithLittleRoom;
}

void DiskGuard::FreezeAndMakeRoom() {
  Entries entries;
  for (const auto& [id, entry] : sandbox_table_.all()) {
    const auto sandbox = entry->sandbox->handle().sandbox();
    if (!sandbox || !sandbox->writes_to_memory()) entries.push_back(entry);
  }
  // Those that run a command are the likeliest writers, so they are frozen first.
  std::ranges::partition(entries, [](const auto& entry) { return entry->requests > 0; });
  const Defer thaw([&] {
    keeps_frozen_ = false;
    may_thaw_.NotifyAll();
    // Set while the sandboxes cannot write, so that a fast writer cannot skip the next level.
    Succeeds([&] { freeze_below_ = NextFreezingLevel(RoomOnDisk(scratch_)); });
  });
  Freeze(entries);
  for (const auto& entry : entries) MeasureDiskOf(*entry);
  AwaitRemovalOfEnded(entries);
  if (!IsShortOfRoom()) return;
  for (const auto& entry : RankForEnding(entries)) {
    entry->Maintain("free the disk", [&] { entry->sandbox->handle().FailForLackOfDisk(); });
    AwaitRemovalOfEnded(entries);
    if (!IsShortOfRoom()) return;
  }
}

// It does not wait long, as a sandbox that cannot be frozen now is usually frozen for a snapshot.
void DiskGuard::Freeze(const Entries& entries) {
  keeps_frozen_ = true;
  for (const auto& entry : entries) {
    freezing_.Spawn([this, entry] {
      SandboxAccessController& handle = entry->sandbox->handle();
      entry->Maintain("freeze a sandbox to measure its disk", [&] {
        handle.WhileNotRunning([&] {
          ++frozen_;
          const Defer leave([&] { --frozen_; });
          may_thaw_.Await([&] { return !keeps_frozen_ || handle.has_ended(); });
        });
      });
    });
    Yield();
  }
  const Deadline deadline = After(kLongestWaitForFreezing);
  while (frozen_ < freezing_.size() && Clock::now() < deadline) SleepFor(1ms);
}

// The files of an ended sandbox will soon be free, so no other sandbox must end for their sake.
void DiskGuard::AwaitRemovalOfEnded(const Entries& entries) {
  const auto is_being_removed = [](const auto& entry) {
    const SandboxAccessController& handle = entry->sandbox->handle();
    return handle.has_ended() && handle.has_resources();
  };
  const Deadline deadline = After(kLongestWaitForRemoval);
  while (IsShortOfRoom() && std::ranges::any_of(entries, is_being_removed) &&
         Clock::now() < deadline) {
    may_thaw_.NotifyAll();
    SleepFor(5ms);
  }
  if (IsShortOfRoom()) SleepFor(100ms);  // XFS and Btrfs free deleted files in the background.
}

// Returns the sandboxes whose end would make room, the largest first. If more space has gone than
// the measurements explain, the sandboxes that may hold unmeasured files come before them.
DiskGuard::Entries DiskGuard::RankForEnding(Entries entries) const {
  const auto used_by = [](const auto& entry) { return entry->sandbox->handle().disk().used(); };
  std::erase_if(entries, [](const auto& entry) { return entry->sandbox->handle().has_ended(); });
  std::ranges::sort(entries, std::greater(), used_by);
  uint64_t explained = RoomOnDisk(scratch_).count + kLeastUsageWorthEnding.count;
  for (const auto& entry : entries) explained += used_by(entry).count;

  Entries suspects;
  Entries others;
  for (const auto& entry : entries) {
    const auto sandbox = entry->sandbox->handle().sandbox();
    if (explained < most_room_seen_.count && sandbox && sandbox->MayHoldUnmeasuredFiles()) {
      suspects.push_back(entry);
    } else if (used_by(entry) >= kLeastUsageWorthEnding) {
      others.push_back(entry);
    }
  }
  suspects.insert(suspects.end(), others.begin(), others.end());
  return suspects;
}

}  // namespace dsec::cluster
