#include "base/net/web_file.h"

#include <array>
#include <cstring>
#include <memory>

#include <curl/curl.h>
#include <fmt/format.h>

#include "base/error.h"
#include "base/fiber/dedicated_thread.h"
#include "base/net/tcp.h"
#include "base/net/url.h"
#include "base/os/file.h"
#include "base/text.h"

namespace dsec::inline base {
namespace {

class FileTransfer {
 public:
  explicit FileTransfer(const std::string& url) : url_(WithoutPassword(url)) {
    curl_easy_reset(easy());
    Set(CURLOPT_URL, url.c_str());
    Set(CURLOPT_PROTOCOLS_STR, "http,https");
    Set(CURLOPT_USERAGENT, "dsec/" DSEC_VERSION);
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_CONNECTTIMEOUT, 10L);
    Set(CURLOPT_LOW_SPEED_LIMIT, 1024L);
    Set(CURLOPT_LOW_SPEED_TIME, 20L);
    Set(CURLOPT_ERRORBUFFER, cause_.data());
    Set(CURLOPT_WRITEFUNCTION, Receive);
    Set(CURLOPT_WRITEDATA, this);
  }

  template <class Value>
  static void Set(CURLoption option, Value value) {
    curl_easy_setopt(easy(), option, value);
  }

  // Only the body of a success reaches `sink`, which is told the status. Returns false for a 404.
  bool Perform(const std::function<void(int, std::string_view)>& sink) {
    sink_ = &sink;
    const CURLcode result = curl_easy_perform(easy());
    if (failure_) std::rethrow_exception(failure_);
    if (result != CURLE_OK) {
      throw Error(Code::kUnavailable,
                  fmt::format("{}: {}", url_,
                              cause_[0] != '\0' ? cause_.data() : curl_easy_strerror(result)));
    }
    if (Status() / 100 == 2 || Status() == 404) return Status() != 404;
    const bool refuses = Status() == 401 || Status() == 403 || Status() == 405;
    throw Error(refuses ? Code::kForbidden : Code::kUnavailable,
                fmt::format("{}: HTTP {}", url_, Status()));
  }

 private:
  static CURL* easy() {
    thread_local std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
    return handle.get();
  }

  static int Status() {
    long status = 0;  // NOLINT(google-runtime-int): libcurl's type.
    curl_easy_getinfo(easy(), CURLINFO_RESPONSE_CODE, &status);
    return static_cast<int>(status);
  }

  static size_t Receive(char* data, size_t /*one*/, size_t size, void* context) {
    auto& transfer = *static_cast<FileTransfer*>(context);
    try {
      if (Status() / 100 == 2) (*transfer.sink_)(Status(), {data, size});
      return size;
    } catch (const std::exception&) {
      transfer.failure_ = std::current_exception();
      return 0;
    }
  }

  std::string url_;
  std::array<char, CURL_ERROR_SIZE> cause_{};
  const std::function<void(int, std::string_view)>* sink_ = nullptr;
  std::exception_ptr failure_;
};

struct UploadCursor {
  int file;
  uint64_t offset = 0;
};

size_t ReadForUpload(char* buffer, size_t /*one*/, size_t size, void* context) {
  auto& reading = *static_cast<UploadCursor*>(context);
  size_t count = CURL_READFUNC_ABORT;
  BestEffort("read a file for upload", [&] {
    reading.offset += count = ReadAt(reading.file, reading.offset, {buffer, size});
  });
  return count;
}

struct ConnectionGuard {
  const std::function<bool(const IpEndpoint&)>& may_connect;
  std::optional<IpEndpoint> refused;
};

// libcurl calls this with the very address that it is about to connect to.
curl_socket_t OpenGuardedSocket(void* context, curlsocktype /*purpose*/, curl_sockaddr* target) {
  auto& guard = *static_cast<ConnectionGuard*>(context);
  SocketAddress address;
  std::memcpy(address.get(), &target->addr, std::min<size_t>(target->addrlen, address.size));
  const std::optional<IpEndpoint> endpoint = IpEndpoint::Of(address);
  bool is_allowed = false;
  BestEffort("check a download's address",
             [&] { is_allowed = endpoint && guard.may_connect(*endpoint); });
  if (is_allowed) return socket(target->family, target->socktype | SOCK_CLOEXEC, target->protocol);
  guard.refused = endpoint;
  return CURL_SOCKET_BAD;
}

void FollowRedirects() {
  FileTransfer::Set(CURLOPT_FOLLOWLOCATION, 1L);
  FileTransfer::Set(CURLOPT_MAXREDIRS, 10L);
}

}  // namespace

bool DownloadRestricted(const std::string& url,
                        const std::function<bool(const IpEndpoint&)>& may_connect,
                        const std::function<void(std::string_view)>& sink) {
  return RunOnDedicatedThread([&] {
    ConnectionGuard guard{may_connect};
    FileTransfer transfer(url);
    FollowRedirects();
    FileTransfer::Set(CURLOPT_OPENSOCKETFUNCTION, OpenGuardedSocket);
    FileTransfer::Set(CURLOPT_OPENSOCKETDATA, &guard);
    try {
      return transfer.Perform([&](int /*status*/, std::string_view piece) { sink(piece); });
    } catch (const Error&) {
      if (!guard.refused) throw;
      const HostAndPort place{guard.refused->address.Text(), guard.refused->port};
      throw Error(Code::kForbidden, fmt::format("{}: it leads to {}, which is not allowed",
                                                WithoutPassword(url), place.Text()));
    }
  });
}

bool Download(const std::string& url, std::optional<ByteRange> range,
              const std::function<void(std::string_view)>& sink) {
  FileTransfer transfer(url);
  FollowRedirects();
  if (range) {
    FileTransfer::Set(CURLOPT_RANGE,
                      fmt::format("{}-{}", range->offset, range->offset + range->size - 1).c_str());
  }
  uint64_t received = 0;
  return transfer.Perform([&](int status, std::string_view piece) {
    // A server may answer a range that is the whole file with 200.
    received += piece.size();
    if (range && (received > range->size || (status != 206 && range->offset > 0))) {
      throw Error(Code::kUnavailable,
                  WithoutPassword(url) + ": the server does not support range requests");
    }
    sink(piece);
  });
}

void Upload(const std::string& url, const Fd& file) {
  FileTransfer transfer(url);
  UploadCursor reading{file.get()};
  FileTransfer::Set(CURLOPT_UPLOAD, 1L);
  FileTransfer::Set(CURLOPT_READFUNCTION, ReadForUpload);
  FileTransfer::Set(CURLOPT_READDATA, &reading);
  FileTransfer::Set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(Stat(file.get()).st_size));
  if (!transfer.Perform([](int, std::string_view) {})) {
    throw Error(Code::kForbidden, WithoutPassword(url) + ": HTTP 404");
  }
}

void DeleteUrl(const std::string& url) {
  FileTransfer transfer(url);
  FileTransfer::Set(CURLOPT_CUSTOMREQUEST, "DELETE");
  transfer.Perform([](int, std::string_view) {});
}

}  // namespace dsec::inline base
