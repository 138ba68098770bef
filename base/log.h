// The logging interface, which all of dsec uses to tell an operator what happened.
//
//   const LogContext context("rollout 4f2a-17");
//   LogWarning("the sandbox was lost");   // ... warning [rollout 4f2a-17] the sandbox was lost
//
// Lines go to the current ScopedLogReceiver, which is usually a LogFile (logging/log_file.h). A
// process that has none, such as the guest, drops them. A message may contain any text, even an
// agent's, since LogFile escapes it. Logging never throws, never lets another fiber run, preserves
// errno, and is safe from any thread.

#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"

namespace dsec::inline base {

enum class LogLevel : uint8_t { kDebug, kInfo, kWarning, kError };
constexpr auto Names(LogLevel /*unused*/) {
  return std::array{"debug", "info", "warning", "error"};
}

void Log(LogLevel level, std::string_view message) noexcept;

// Detail that is written only when DSEC_LOG_LEVEL is "debug".
inline void LogDebug(std::string_view message) noexcept { Log(LogLevel::kDebug, message); }
// An ordinary event, such as a start, a stop or a refused request.
inline void LogInfo(std::string_view message) noexcept { Log(LogLevel::kInfo, message); }
// A failure that dsec retries, works around or ignores.
inline void LogWarning(std::string_view message) noexcept { Log(LogLevel::kWarning, message); }
// A failure that costs a sandbox, a rollout or a job.
inline void LogError(std::string_view message) noexcept { Log(LogLevel::kError, message); }

// Replaces `secret`, such as an API key, with "[hidden]" in all later lines of this process.
void HideInLog(std::string_view secret);

// The texts of all LogContexts that are in effect, joined by commas. It is null if there are none.
using LogContextText = std::shared_ptr<const std::string>;

// Adds `text` to every line that this fiber or thread logs until the scope ends. Fibers that are
// spawned meanwhile keep the text for their whole life, and offloaded work has it too. Use it as a
// local variable: it must be destroyed by the fiber that created it.
class LogContext {
 public:
  explicit LogContext(std::string_view text);
  // Replaces the whole context. Null clears it, as a fiber should if it outlives the request that
  // happened to spawn it.
  explicit LogContext(LogContextText whole);
  LogContext(const LogContext&) = delete;
  LogContext& operator=(const LogContext&) = delete;
  ~LogContext();

  // The context of the running fiber or thread. Only the fibers' scheduler changes it directly.
  static LogContextText& Current();

 private:
  LogContextText outer_;
};

struct LogEntry {
  LogLevel level = LogLevel::kInfo;
  std::string context;
  std::string message;
};

// While this object exists, it receives every log entry of the process, one at a time, with the
// secrets of HideInLog already removed. If there are several destinations, only the newest does.
class ScopedLogReceiver {
 public:
  explicit ScopedLogReceiver(std::function<void(const LogEntry&)> receive);
  ScopedLogReceiver(const ScopedLogReceiver&) = delete;
  ScopedLogReceiver& operator=(const ScopedLogReceiver&) = delete;
  ~ScopedLogReceiver();

 private:
  std::function<void(const LogEntry&)> receive_;
};

}  // namespace dsec::inline base
