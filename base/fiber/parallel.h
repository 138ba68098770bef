// Spreads blocking work over a few threads, for transfers that would otherwise wait for one request
// or one core at a time.

#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <vector>

namespace dsec::inline base {

// Calls `work` with each number below `count`, on up to `threads` threads, of which this is one.
// After an exception no further call starts, and the exception is rethrown. Blocks.
inline void ForEachInParallel(size_t count, size_t threads,
                              const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    try {
      for (size_t number = next++; number < count; number = next++) work(number);
    } catch (const std::exception&) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> others;  // Their destructors wait for the threads.
  for (size_t started = 1; started < std::min(count, threads); ++started) {
    others.push_back(std::async(std::launch::async, take_turns));
  }
  take_turns();
  for (std::future<void>& other : others) other.get();
}

}  // namespace dsec::inline base
