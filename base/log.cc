#include "base/log.h"

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <utility>
#include <vector>

#include "base/defer.h"
#include "base/text.h"

namespace dsec::inline base {
namespace {

// A process has one log, so this state is global.
struct LogState {
  std::mutex mutex;
  std::vector<const std::function<void(const LogEntry&)>*> destinations;
  std::vector<std::string> secrets;
};

// It is never destroyed, because detached threads may log while the process exits.
LogState& ProcessLogState() {
  static auto* const kState = new LogState();
  return *kState;
}

std::string WithoutSecrets(std::string text, const std::vector<std::string>& secrets) {
  for (const std::string& secret : secrets) {
    if (Contains(text, secret)) text = Replace(text, secret, "[hidden]");
  }
  return text;
}

}  // namespace

void Log(LogLevel level, std::string_view message) noexcept {
  // A destination that logged a failure of its own would deadlock.
  static thread_local bool is_logging = false;
  if (std::exchange(is_logging, true)) return;
  const Defer restore([saved_errno = errno] {
    is_logging = false;
    errno = saved_errno;
  });
  // A failure to log has nowhere to be reported.
  Succeeds([&] {
    LogState& state = ProcessLogState();
    const std::lock_guard lock(state.mutex);
    if (state.destinations.empty()) return;
    const LogContextText& context = LogContext::Current();
    const LogEntry entry{level, WithoutSecrets(context ? *context : "", state.secrets),
                         WithoutSecrets(std::string(message), state.secrets)};
    (*state.destinations.back())(entry);
  });
}

void LogIgnoredFailure(std::string_view action, const std::exception& failure) noexcept {
  Succeeds([&] { LogWarning("cannot " + std::string(action) + ": " + failure.what()); });
}

void HideInLog(std::string_view secret) {
  // Anything shorter is a placeholder such as "none", and hiding it would garble ordinary words.
  constexpr size_t kShortestSecret = 6;
  secret = Trim(secret);
  LogState& state = ProcessLogState();
  const std::lock_guard lock(state.mutex);
  if (secret.size() < kShortestSecret || std::ranges::count(state.secrets, secret) > 0) return;
  state.secrets.emplace_back(secret);
  // The longest comes first, since one secret may contain another.
  std::ranges::sort(state.secrets, std::greater(), &std::string::size);
}

LogContext::LogContext(std::string_view text)
    : LogContext(std::make_shared<const std::string>((Current() ? *Current() + ", " : "") +
                                                     std::string(text))) {}

LogContext::LogContext(LogContextText whole) : outer_(std::exchange(Current(), std::move(whole))) {}

LogContext::~LogContext() { Current() = std::move(outer_); }

LogContextText& LogContext::Current() {
  static thread_local LogContextText current;
  return current;
}

ScopedLogReceiver::ScopedLogReceiver(std::function<void(const LogEntry&)> receive)
    : receive_(std::move(receive)) {
  const std::lock_guard lock(ProcessLogState().mutex);
  ProcessLogState().destinations.push_back(&receive_);
}

ScopedLogReceiver::~ScopedLogReceiver() {
  const std::lock_guard lock(ProcessLogState().mutex);
  std::erase(ProcessLogState().destinations, &receive_);
}

}  // namespace dsec::inline base
