#include "base/net/web_file.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/fiber/dedicated_thread.h"
#include "base/net/url.h"

namespace dsec::inline base {
namespace {

// Returns false for a 404, and throws for any other failure.
bool TransferFile(const WebTransfer& transfer) {
  const int status = PerformTransfer(transfer).status;
  if (status / 100 == 2 || status == 404) return status != 404;
  const bool refuses = status == 401 || status == 403 || status == 405;
  throw Error(refuses ? Code::kForbidden : Code::kUnavailable,
              fmt::format("{}: HTTP {}", WithoutPassword(transfer.url), status));
}

}  // namespace

bool DownloadRestricted(const std::string& url,
                        const std::function<bool(const IpEndpoint&)>& may_connect,
                        const ByteSink& sink) {
  return RunOnDedicatedThread([&] {
    return TransferFile(
        {.url = url, .follows_redirects = true, .sink = sink, .may_connect = may_connect});
  });
}

bool Download(const std::string& url, std::optional<ByteRange> range, const ByteSink& sink) {
  return TransferFile({.url = url, .range = range, .follows_redirects = true, .sink = sink});
}

void Upload(const std::string& url, const Fd& file) {
  if (!TransferFile({.method = "PUT", .url = url, .body = FilePart::WholeOf(file.get())})) {
    throw Error(Code::kForbidden, WithoutPassword(url) + ": HTTP 404");
  }
}

void DeleteUrl(const std::string& url) { TransferFile({.method = "DELETE", .url = url}); }

}  // namespace dsec::inline base
