#pragma once

#include <string>

#include "base/backoff.h"
#include "base/error.h"
#include "base/notify.h"

namespace dsec {

// Repeats a request for as long as it throws kBusy. `notify` is told why, once a minute among all
// who share this.
class RoomWaiter {
 public:
  explicit RoomWaiter(Notify notify) : notify_(std::move(notify)) {}

  template <class Request>
  auto Await(const Request& request) {
    for (Backoff backoff(20ms, 2s);; backoff.Sleep()) {
      try {
        return request();
      } catch (const Error& error) {
        if (error.code() != Code::kBusy) throw;
        if (Clock::now() < quiet_until_) continue;
        quiet_until_ = After(1min);
        notify_("waiting, as " + error.message());
      }
    }
  }

 private:
  Notify notify_;
  Deadline quiet_until_;
};

}  // namespace dsec
