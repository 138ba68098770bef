#include "base/fiber/fiber_thread.h"

#include <future>

#include "base/fiber/scheduler.h"
#include "base/fiber/signal_free_thread.h"

namespace dsec::inline base {

FiberThread FiberThread::Current() { return FiberThread(FiberScheduler::OfThisThread()); }

void FiberThread::RunFromOtherThread(const std::function<void()>& work) const {
  FiberScheduler& own = FiberScheduler::OfThisThread();
  FiberScheduler& other = *scheduler_;
  const std::shared_ptr<Fiber> caller = own.running();
  const LogContextText log_context = LogContext::Current();
  // The fiber that runs `work`, which only the other thread reads and writes. It is on the heap,
  // because a request to cancel may arrive there after this function has returned.
  const auto callee = std::make_shared<std::shared_ptr<Fiber>>();
  const bool is_shielded = caller->shields > 0;
  std::exception_ptr failure;
  bool has_ended = false;
  const auto wake_caller = [&] {
    has_ended = true;
    own.Wake(caller);
  };
  const auto run = [&] {
    try {
      const LogContext context(log_context);
      std::optional<CancellationShield> shield;
      if (is_shielded) shield.emplace();
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    callee->reset();
    own.Post(std::cref(wake_caller));
  };
  other.Post([&] {
    try {
      *callee = other.Start(std::cref(run));
    } catch (const std::exception&) {  // There is no memory for its stack.
      failure = std::current_exception();
      own.Post(std::cref(wake_caller));
    }
  });

  bool has_passed_on_cancellation = false;
  const CancellationShield shield;
  while (!has_ended) {
    if (caller->cancelled && !std::exchange(has_passed_on_cancellation, true)) {
      other.Post([&other, callee] {
        if (*callee) other.Cancel(*callee);
      });
    }
    own.Park(kNever);
  }
  if (failure) std::rethrow_exception(failure);
}

OwnedFiberThread::OwnedFiberThread() {
  std::promise<FiberThread> started;
  std::future<FiberThread> handle = started.get_future();
  thread_ = StartThreadWithoutSignals([this, started = std::move(started)]() mutable {
    try {
      RunFibers([&] {
        started.set_value(FiberThread::Current());
        stop_requested_.Await([&] { return must_stop_; });
      });
    } catch (const std::exception&) {
      started.set_exception(std::current_exception());
    }
  });
  try {
    handle_ = handle.get();
  } catch (const std::exception&) {
    thread_.join();
    throw;
  }
}

OwnedFiberThread::~OwnedFiberThread() {
  const CancellationShield shield;
  // This fiber may be cancelled. Run would pass that on to the thread, which may have exited by
  // then, so a new fiber makes the call.
  FiberGroup stopping;
  stopping.Spawn([this] {
    get().Run([this] {
      must_stop_ = true;
      stop_requested_.NotifyAll();
    });
  });
  stopping.Join();
  thread_.join();
}

}  // namespace dsec::inline base
