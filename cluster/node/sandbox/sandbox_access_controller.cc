#include "cluster/node/sandbox/sandbox_access_controller.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/log.h"

namespace dsec::cluster {
namespace {

// A runner's labels name the job and the rollout.
void LogEnd(const SandboxInfo& sandbox, const Error& end_error) {
  std::string labels;
  for (const auto& [name, value] : sandbox.labels)
    labels += fmt::format(" {}={:.100}", name, value);
  const bool has_crashed = end_error.code() == Code::kCrashed;
  Log(has_crashed ? LogLevel::kWarning : LogLevel::kError,
      fmt::format("the sandbox {}{} {}: {}", sandbox.id.text, labels,
                  has_crashed ? "has crashed" : "is lost", end_error.message()));
}

}  // namespace

Paused SandboxAccessController::Pause() {
  const auto lock = LockExclusive();
  return Use([&](backend::Sandbox& held) {
    const Bytes before = held.MemoryUsed();
    if (std::exchange(info_.state, SandboxState::kPaused) == SandboxState::kRunning) {
      held.Freeze();
      held.ReleaseMemory();
    }
    const Bytes after = std::min(before, held.MemoryUsed());
    return Paused{.released = {before.count - after.count}, .held = after};
  });
}

void SandboxAccessController::Wake() {
  const auto lock = LockExclusive();
  Use([&](backend::Sandbox& held) { ThawIfPaused(held); });
}

void SandboxAccessController::ReclaimMemory() {
  const auto lock = LockExclusive();
  Use([&](backend::Sandbox& held) {
    if (info_.state != SandboxState::kRunning || held.MemoryToRelease() < MiB(1)) return;
    // Clients must not see the sandbox as paused. The lock keeps their requests out.
    BestEffort("release the memory of the idle sandbox " + info_.id.text, [&] {
      held.Freeze();
      held.ReleaseMemory();
    });
    held.Thaw();
  });
}

void SandboxAccessController::ThawIfPaused(backend::Sandbox& held) {
  if (info_.state != SandboxState::kPaused) return;
  info_.state = SandboxState::kRunning;
  RestartLifetime();
  unpaused_.NotifyAll();
  held.Thaw();
  // What one of them would clean up may be gone already.
  for (const auto& request : std::exchange(postponed_, {}))
    Succeeds([&] { request(held.guest()); });
}

void SandboxAccessController::RestartLifetime() {
  if (info_.lifetime) info_.expires = UnixTime() + Seconds(info_.lifetime->limit);
}

bool SandboxAccessController::WithGuestOnceAwake(
    Deadline deadline, const std::function<void(guest::GuestChannel&)>& request) {
  const auto is_awake = [&] { return info_.state != SandboxState::kPaused; };
  do {
    if (!unpaused_.Await(is_awake, deadline)) return false;
    std::ignore = LockExclusive();  // Waits for a pause, a resume or a snapshot that is under way.
  } while (!is_awake());
  UseGuest(request);
  return true;
}

void SandboxAccessController::RunOrPostpone(std::function<void(guest::GuestChannel&)> request) {
  constexpr size_t kMostPostponed = 1024;
  if (WithGuestOnceAwake(Clock::now(), request)) return;
  if (postponed_.size() >= kMostPostponed) {
    throw Error(Code::kTooLarge, "too many requests wait for the sandbox to resume");
  }
  postponed_.push_back(std::move(request));
}

void SandboxAccessController::RequireAlive() const {
  if (end_error_) throw Error(*end_error_);
}

void SandboxAccessController::RequireHealthyHost(Deadline since, Duration timed_out_after) {
  if (const std::optional<std::string> fault = layers_.FindFault(timed_out_after)) {
    Fail({Code::kLost, *fault});
  }
  if (!disk_.WasFullSince(since)) return;
  if (const auto held = sandbox()) RequireWithinDiskLimit(*held);  // It may have filled the disk.
  Fail({Code::kLost, "the host ran out of disk"});
}

Bytes SandboxAccessController::EnforceDiskLimit() {
  RequireAlive();
  const auto held = sandbox();
  const Bytes used = RequireWithinDiskLimit(*held);
  return held->writes_to_memory() ? Bytes() : used;
}

Bytes SandboxAccessController::RequireWithinDiskLimit(backend::Sandbox& held) {
  const Bytes used = held.DiskUsed(disk_limit_);
  if (used <= disk_limit_) return used;
  Fail({Code::kCrashed, "the sandbox went past its disk limit of " + Format(disk_limit_)});
}

void SandboxAccessController::End(const Error& end_error) {
  if (!end_error_) {
    end_error_ = end_error;
    info_.state = end_error.code() == Code::kCrashed ? SandboxState::kCrashed : SandboxState::kLost;
    LogEnd(info_, end_error);
  }
  unpaused_.NotifyAll();
  on_end_();
  if (const auto held = sandbox()) held->Kill();
}

void SandboxAccessController::Stop() {
  if (!end_error_) {
    end_error_ = Error(Code::kLost, "the sandbox was stopped");
    info_.state = SandboxState::kLost;
  }
  End(*end_error_);
}

void SandboxAccessController::Fail(const Error& end_error) {
  if (const auto held = sandbox())
    BestEffort("collect the incidents of the sandbox " + info_.id.text,
               [&] { held->CollectIncidents(); });
  End(end_error);
  ReleaseResources();
  throw end_error_.value_or(end_error);
}

}  // namespace dsec::cluster
