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

void SandboxAccessController::Open(std::unique_ptr<backend::Sandbox> sandbox) {
  *has_resources_ = true;
  sandbox_.reset(sandbox.release(), [has_resources = has_resources_](backend::Sandbox* unused) {
    std::default_delete<backend::Sandbox>()(unused);
    *has_resources = false;
  });
}

void SandboxAccessController::WhileNotRunning(const std::function<void()>& body) {
  const auto lock = LockExclusive();
  if (info_.state == SandboxState::kPaused) {
    body();
    return;
  }
  WhileFrozen([&](backend::Sandbox& /*frozen*/) {
    body();
    return Nothing();
  });
}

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
  // A diagnosis that is under way may have killed the sandbox, and its result must come first.
  if (disk_diagnosis_.taken() > 0 || disk_.HasHostLackedSpaceSince(since)) FailForLackOfDisk();
}

void SandboxAccessController::EnforceDiskLimit() {
  RequireAlive();
  const auto held = sandbox();
  if (const std::optional<Error> over_limit = disk_.Measure(*held)) Fail(*over_limit);
}

void SandboxAccessController::FailForLackOfDisk() {
  [[maybe_unused]] const auto turn = disk_diagnosis_.Take();
  const auto held = sandbox();
  Fail(end_error_ ? *end_error_ : disk_.DiagnoseLackOfSpace(*held));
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
