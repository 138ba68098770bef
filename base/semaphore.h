#pragma once

#include <list>

#include "base/defer.h"
#include "base/error.h"
#include "base/fiber.h"

namespace dsec {

// Shares a number of units among fibers, first come, first served. With one unit it is a mutex.
class Semaphore {
 public:
  explicit Semaphore(int units = 1) : total_(units), free_(units) {}

  // Waits for the units, and returns their owner. Throws kBusy if `deadline` passes first.
  [[nodiscard]] auto Take(int units = 1, Deadline deadline = kNever) {
    Condition turn;
    const auto place = queue_.insert(queue_.end(), &turn);
    const Defer leave([&] {
      queue_.erase(place);
      WakeFirst();
    });
    if (!turn.Await([&] { return queue_.front() == &turn && free_ >= units; }, deadline)) {
      throw Error(Code::kBusy, "no slot came free in time");
    }
    free_ -= units;
    return Defer([this, units] {
      free_ += units;
      WakeFirst();
    });
  }

  [[nodiscard]] int total() const { return total_; }

 private:
  void WakeFirst() {
    if (!queue_.empty()) queue_.front()->NotifyAll();
  }

  int total_;
  int free_;
  std::list<Condition*> queue_;
};

}  // namespace dsec
