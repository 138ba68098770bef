// Lets a test check what its own process logs.

#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "base/codec/fields.h"
#include "base/log.h"

namespace dsec {

// Collects the log entries of this process while this object exists.
class CapturedLog {
 public:
  // Each has the form "LEVEL [CONTEXT] MESSAGE".
  [[nodiscard]] std::vector<std::string> lines() const {
    const std::lock_guard lock(mutex_);
    return lines_;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> lines_;
  ScopedLogReceiver destination_{[this](const LogEntry& entry) {
    const std::lock_guard lock(mutex_);
    lines_.push_back(std::string(NameOf(entry.level)) + " [" + entry.context + "] " +
                     entry.message);
  }};
};

}  // namespace dsec
