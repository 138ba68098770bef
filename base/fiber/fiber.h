// Fibers: concurrent tasks that share one thread and are written as plain blocking code. The
// runner, the node and the gateway run their logic on fibers.
//
// Inside RunFibers, every wait in dsec (SleepFor, FiberCondition, Stream, Offload) lets the
// thread's other fibers run. Fibers switch only at those waits, so the data that they share needs
// no mutex. Outside RunFibers, SleepFor, Stream and Offload block the thread, so the SDK also works
// in programs without fibers.

#pragma once

#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <type_traits>

#include "base/units.h"

namespace dsec::inline base {

struct Fiber;

// Runs `main` as a fiber on this thread until it ends, and rethrows its exception, if any.
void RunFibers(const std::function<void()>& main);
bool InFiber();
// Whether this fiber has been cancelled. A CancellationShield does not affect the result.
bool IsCancelled();

// Thrown from every wait of a cancelled fiber. It does not derive from std::exception, so that
// error handlers do not catch it.
struct Cancelled {};

// While this object exists, this fiber's waits ignore cancellation. Use it in clean-up that waits.
class CancellationShield {
 public:
  CancellationShield();
  CancellationShield(const CancellationShield&) = delete;
  CancellationShield& operator=(const CancellationShield&) = delete;
  ~CancellationShield();

 private:
  Fiber* fiber_;
};

// A condition variable for the fibers of one thread.
class FiberCondition {
 public:
  // Waits until `holds` returns true. Returns false if `deadline` passes first.
  bool Await(const std::function<bool()>& holds, Deadline deadline = kNever);
  void NotifyAll();

 private:
  std::list<std::shared_ptr<Fiber>> waiters_;
};

// Owns a set of fibers. If one of them throws, the others are cancelled.
class FiberGroup {
 public:
  FiberGroup() = default;
  FiberGroup(const FiberGroup&) = delete;
  FiberGroup& operator=(const FiberGroup&) = delete;
  ~FiberGroup() { Abort(); }

  void Spawn(std::function<void()> body);
  void Cancel();
  // Cancels the fibers and waits until they have ended, even if the calling fiber is cancelled.
  void Abort();
  // Waits until at most `left` fibers are running, and rethrows the first exception of any fiber.
  // Returns false if `deadline` passes first.
  bool Join(size_t left = 0, Deadline deadline = kNever);
  [[nodiscard]] size_t size() const { return fibers_.size(); }

 private:
  std::list<std::shared_ptr<Fiber>> fibers_;
  FiberCondition ended_;
  std::exception_ptr failure_;
};

void SleepFor(Duration duration);
// Lets other fibers run, and throws Cancelled if this one is cancelled. For long computations.
void Yield();

// Runs blocking `work` on a worker thread, and waits for it even if cancelled.
void OffloadVoid(const std::function<void()>& work);

template <class Work>
auto Offload(const Work& work) {
  if constexpr (std::is_void_v<decltype(work())>) {
    OffloadVoid(work);
  } else {
    std::optional<decltype(work())> result;
    OffloadVoid([&] { result.emplace(work()); });
    return std::move(result).value();
  }
}

// Waits until a non-blocking file descriptor, which it does not own, is ready. A wait may end
// early, so callers retry their system call in a loop. A wait returns false only if the deadline
// has passed.
class FdReadinessWaiter {
 public:
  explicit FdReadinessWaiter(int fd) : fd_(fd) {}
  FdReadinessWaiter(FdReadinessWaiter&&) noexcept = default;
  FdReadinessWaiter& operator=(FdReadinessWaiter&&) = delete;
  ~FdReadinessWaiter();

  bool AwaitReadable(Deadline deadline) { return Await(0, deadline); }
  bool AwaitWritable(Deadline deadline) { return Await(1, deadline); }

 private:
  struct Registration;

  bool Await(int direction, Deadline deadline);

  int fd_;
  std::shared_ptr<Registration> registration_;
};

}  // namespace dsec::inline base
