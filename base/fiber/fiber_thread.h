// Lets a fiber run work on another thread that runs fibers. A large node spreads its sandboxes over
// several such threads. An object that fibers use without a mutex must stay on one thread.

#pragma once

#include <optional>
#include <thread>

#include "base/fiber/fiber.h"

namespace dsec::inline base {

class FiberScheduler;

// Refers to a thread that is running fibers. Copies may be used from any thread.
class FiberThread {
 public:
  static FiberThread Current();

  // Runs `work` as a fiber on that thread, and returns its result or throws its exception. It has
  // the caller's log context and CancellationShield, and is cancelled when the caller is. On that
  // thread itself, this just calls `work`.
  template <class Work>
  auto Run(const Work& work) const {
    if (is_current()) return work();
    if constexpr (std::is_void_v<decltype(work())>) {
      RunFromOtherThread(work);
    } else {
      std::optional<decltype(work())> result;
      RunFromOtherThread([&] { result.emplace(work()); });
      return std::move(result).value();
    }
  }

  [[nodiscard]] bool is_current() const { return scheduler_ == Current().scheduler_; }

 private:
  explicit FiberThread(FiberScheduler& scheduler) : scheduler_(&scheduler) {}

  void RunFromOtherThread(const std::function<void()>& work) const;

  FiberScheduler* scheduler_;
};

// A new thread that runs the work that it is given. It receives no signals.
class OwnedFiberThread {
 public:
  OwnedFiberThread();
  OwnedFiberThread(const OwnedFiberThread&) = delete;
  OwnedFiberThread& operator=(const OwnedFiberThread&) = delete;
  // Call it on a fiber, once all of that work has ended.
  ~OwnedFiberThread();

  [[nodiscard]] FiberThread get() const { return handle_.value(); }

 private:
  FiberCondition stop_requested_;
  bool must_stop_ = false;
  std::thread thread_;
  std::optional<FiberThread> handle_;
};

}  // namespace dsec::inline base
