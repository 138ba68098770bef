#include "cli/client/request_threads.h"

#include <fmt/format.h>

#include "base/process/child_process.h"
#include "base/text.h"

namespace dsec::cli {

std::optional<int> ThreadCountFromEnvironment(const char* variable) {
  constexpr int kMostThreads = 256;
  const std::string text = Getenv(variable);
  if (text.empty()) return std::nullopt;
  const int threads = ParseNumber<int>(text).value_or(0);
  if (threads >= 1 && threads <= kMostThreads) return threads;
  throw Error(Code::kInvalid,
              fmt::format("{} must be a whole number from 1 to {}", variable, kMostThreads));
}

RequestThreads::RequestThreads() {
  constexpr int kCoresPerThread = 32;
  const std::optional<int> total = ThreadCountFromEnvironment("DSEC_RUNNER_THREADS");
  threads_.resize(total ? *total - 1 : UsableCores() / kCoresPerThread);
}

ClientOptions RequestThreads::AddTo(ClientOptions options) {
  if (threads_.empty()) return options;
  options.run_request = [this](const std::function<void()>& request) {
    if (InFiber()) {
      threads_[requests_++ % threads_.size()].get().Run(request);
    } else {
      request();  // The caller is a worker thread already.
    }
  };
  return options;
}

}  // namespace dsec::cli
