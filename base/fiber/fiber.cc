#include "base/fiber/fiber.h"

#include <cxxabi.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include "base/defer.h"
#include "base/error.h"
#include "base/fiber/sanitized_stack.h"
#include "base/log.h"

namespace dsec::inline base {

namespace asio = boost::asio;

struct Fiber {
  explicit Fiber(const boost::context::stack_context& memory)
      : stack(static_cast<char*>(memory.sp) - memory.size, memory.size) {}

  [[no_unique_address]] SanitizedStack stack;
  boost::context::fiber suspended;
  boost::context::fiber scheduler;
  // The Itanium ABI stores the exceptions that are being handled per thread. Each fiber needs its
  // own copy of that state, or a wait inside a catch block or a destructor would mix them up.
  std::array<void*, 2> exceptions{};
  // Swapped with the thread's log context while the fiber runs. It is inherited from the creator.
  LogContextText log_context = LogContext::Current();
  bool parked = true;
  bool cancelled = false;
  int shields = 0;
};

namespace {

// This only reserves address space. Only the pages that a fiber touches use memory.
constexpr size_t kStackSize = KiB(512).count;

// Reuses the stacks of fibers that have ended. A new stack costs three system calls, and a page
// fault for each page that is used.
class StackPool {
 public:
  StackPool() { spare_.reserve(kMostKept); }
  StackPool(const StackPool&) = delete;
  StackPool& operator=(const StackPool&) = delete;
  ~StackPool() {
    for (boost::context::stack_context& stack : spare_) mapper_.deallocate(stack);
  }

  boost::context::stack_context Take() {
    if (spare_.empty()) return mapper_.allocate();
    const boost::context::stack_context stack = spare_.back();
    spare_.pop_back();
    return stack;
  }

  void Return(boost::context::stack_context& stack) {
    spare_.size() < kMostKept ? spare_.push_back(stack) : mapper_.deallocate(stack);
  }

 private:
  static constexpr size_t kMostKept = 64;

  boost::context::protected_fixedsize_stack mapper_{kStackSize};
  std::vector<boost::context::stack_context> spare_;
};

// Returns a stack to the pool. Boost.Context requires the name `deallocate`.
struct StackAllocator {
  StackPool* stacks;

  void deallocate(boost::context::stack_context& stack) const { stacks->Return(stack); }
};

struct Scheduler {
  StackPool stacks;  // Declared first, since `events` may own fibers until it is destroyed.
  SanitizedStack own_stack;
  asio::io_context events{1};
  std::shared_ptr<Fiber> running;
  std::unique_ptr<asio::thread_pool> workers;
};

Scheduler& ThisScheduler() {
  thread_local Scheduler scheduler;
  return scheduler;
}

void SwapExceptions(Fiber& fiber) {
  const std::array<void*, 2> own = fiber.exceptions;
  std::memcpy(static_cast<void*>(fiber.exceptions.data()), abi::__cxa_get_globals(), sizeof(own));
  std::memcpy(abi::__cxa_get_globals(), static_cast<const void*>(own.data()), sizeof(own));
}

void Wake(const std::shared_ptr<Fiber>& fiber) {
  if (!std::exchange(fiber->parked, false)) return;
  asio::post(ThisScheduler().events, [fiber] {
    ThisScheduler().running = fiber;
    SwapExceptions(*fiber);
    LogContext::Current().swap(fiber->log_context);
    fiber->stack.Enter();
    fiber->suspended = std::move(fiber->suspended).resume();
    fiber->stack.Leave();
    LogContext::Current().swap(fiber->log_context);
    SwapExceptions(*fiber);
    ThisScheduler().running.reset();
  });
}

void ThrowIfCancelled(const Fiber& fiber) {
  if (fiber.cancelled && fiber.shields == 0) throw Cancelled();
}

// Suspends the running fiber until it is woken. The wake-up may be spurious.
void Park(Deadline deadline) {
  const std::shared_ptr<Fiber> fiber = ThisScheduler().running;
  ThrowIfCancelled(*fiber);
  std::optional<asio::steady_timer> timer;
  if (deadline != kNever) {
    timer.emplace(ThisScheduler().events, deadline).async_wait([fiber](auto aborted) {
      if (!aborted) Wake(fiber);
    });
  }
  fiber->parked = true;
  ThisScheduler().own_stack.Enter();
  fiber->scheduler = std::move(fiber->scheduler).resume();
  ThisScheduler().own_stack.Leave();
  ThrowIfCancelled(*fiber);
}

// `body` must not throw.
std::shared_ptr<Fiber> StartFiber(std::function<void()> body) {
  const boost::context::stack_context stack = ThisScheduler().stacks.Take();
  auto fiber = std::make_shared<Fiber>(stack);
  fiber->suspended = boost::context::fiber(
      std::allocator_arg, boost::context::preallocated(stack.sp, stack.size, stack),
      StackAllocator{&ThisScheduler().stacks},
      [self = fiber.get(), body = std::move(body)](boost::context::fiber&& scheduler) {
        ThisScheduler().own_stack.Leave();
        self->scheduler = std::move(scheduler);
        body();
        ThisScheduler().own_stack.Enter();
        return std::move(self->scheduler);
      });
  Wake(fiber);
  return fiber;
}

asio::thread_pool& Workers() {
  std::unique_ptr<asio::thread_pool>& workers = ThisScheduler().workers;
  if (!workers) {
    // Workers inherit this mask, so that signals always reach the fibers' thread.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const Defer restore([&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
    workers = std::make_unique<asio::thread_pool>(
        std::clamp(2 * std::thread::hardware_concurrency(), 8U, 64U));
  }
  return *workers;
}

}  // namespace

void RunFibers(const std::function<void()>& main) {
  asio::io_context& events = ThisScheduler().events;
  std::exception_ptr failure;
  const auto work = asio::make_work_guard(events);
  events.restart();
  StartFiber([&] {
    try {
      main();
    } catch (...) {
      failure = std::current_exception();
    }
    events.stop();
  });
  events.run();
  if (failure) std::rethrow_exception(failure);
}

bool InFiber() { return ThisScheduler().running != nullptr; }

bool IsCancelled() { return InFiber() && ThisScheduler().running->cancelled; }

CancellationShield::CancellationShield() : fiber_(ThisScheduler().running.get()) {
  if (fiber_ != nullptr) ++fiber_->shields;
}

CancellationShield::~CancellationShield() {
  if (fiber_ != nullptr) --fiber_->shields;
}

bool FiberCondition::Await(const std::function<bool()>& holds, Deadline deadline) {
  if (holds()) return true;
  const auto place = waiters_.insert(waiters_.end(), ThisScheduler().running);
  const Defer leave([&] { waiters_.erase(place); });
  while (Clock::now() < deadline) {
    Park(deadline);
    if (holds()) return true;
  }
  return false;
}

void FiberCondition::NotifyAll() {
  for (const std::shared_ptr<Fiber>& fiber : waiters_) Wake(fiber);
}

void FiberGroup::Abort() {
  const CancellationShield shield;
  Cancel();
  ended_.Await([&] { return fibers_.empty(); });
}

void FiberGroup::Spawn(std::function<void()> body) {
  std::list<std::shared_ptr<Fiber>> added(1);
  added.front() = StartFiber([this, place = added.begin(), body = std::move(body)]() mutable {
    try {
      // `body` is moved out, so that its captures are destroyed while the fiber can still wait.
      std::exchange(body, nullptr)();
    } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): cancellation is no error.
    } catch (...) {
      if (!failure_) failure_ = std::current_exception();
      Cancel();
    }
    fibers_.erase(place);
    ended_.NotifyAll();
  });
  fibers_.splice(fibers_.end(), added);
}

void FiberGroup::Cancel() {
  for (const std::shared_ptr<Fiber>& fiber : fibers_) {
    fiber->cancelled = true;
    Wake(fiber);
  }
}

bool FiberGroup::Join(size_t left, Deadline deadline) {
  if (!ended_.Await([&] { return fibers_.size() <= (failure_ ? 0 : left); }, deadline))
    return false;
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  return true;
}

void SleepFor(Duration duration) {
  if (!InFiber()) {
    std::this_thread::sleep_for(duration);
    return;
  }
  for (const Deadline end = After(duration); Clock::now() < end;) Park(end);
}

void Yield() {
  if (InFiber()) Park(Clock::now());
}

void OffloadVoid(const std::function<void()>& work) {
  if (!InFiber()) {
    work();
    return;
  }
  const CancellationShield shield;
  std::exception_ptr failure;
  bool done = false;
  const LogContextText log_context = LogContext::Current();
  asio::post(Workers(),
             [&, &events = ThisScheduler().events, fiber = ThisScheduler().running]() mutable {
               try {
                 const LogContext context(log_context);
                 work();
               } catch (...) {
                 failure = std::current_exception();
               }
               asio::post(events, [&done, fiber = std::move(fiber)] {
                 done = true;
                 Wake(fiber);
               });
             });
  while (!done) Park(kNever);
  if (failure) std::rethrow_exception(failure);
}

struct FdReadinessWaiter::Registration {
  asio::posix::stream_descriptor descriptor;
  std::array<bool, 2> armed{};
  FiberCondition ready;
};

FdReadinessWaiter::~FdReadinessWaiter() {
  if (registration_) registration_->descriptor.release();
}

bool FdReadinessWaiter::Await(int direction, Deadline deadline) {
  if (!InFiber()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd request{.fd = fd_, .events = static_cast<int16_t>(direction == 0 ? POLLIN : POLLOUT)};
    const auto timeout = static_cast<int>(std::clamp<int64_t>(left.count(), 0, 3'600'000));
    return poll(&request, 1, timeout) > 0 || Clock::now() < deadline;
  }
  if (!registration_) {
    registration_ =
        std::make_shared<Registration>(Registration{.descriptor = {ThisScheduler().events, fd_}});
  }
  bool& armed = registration_->armed.at(direction);
  if (!std::exchange(armed, true)) {
    using Descriptor = asio::posix::stream_descriptor;
    registration_->descriptor.async_wait(
        direction == 0 ? Descriptor::wait_read : Descriptor::wait_write,
        [registration = registration_, &armed](auto /*failure*/) {
          armed = false;
          registration->ready.NotifyAll();
        });
  }
  return registration_->ready.Await([&] { return !armed; }, deadline);
}

}  // namespace dsec::inline base
