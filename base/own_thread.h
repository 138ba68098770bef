#pragma once

#include <csignal>
#include <future>

#include "base/stream.h"

namespace dsec {

// Like Offload, on a thread that ends with `work`. For work that changes its thread for good, as
// setns does, or that others can make slow enough to hold up the shared workers.
template <class Work>
auto OnOwnThread(const Work& work) {
  Pipe done = MakePipe();
  auto result = std::async(std::launch::async, [&] {
    const Fd closes_at_the_end = std::move(done.write);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    return work();
  });
  const Shield shield;
  Stream(std::move(done.read)).AwaitReadable();
  return result.get();
}

}  // namespace dsec
