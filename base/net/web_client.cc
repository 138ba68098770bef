#include "base/net/web_client.h"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <optional>

#include <curl/curl.h>

#include "base/defer.h"
#include "base/error.h"
#include "base/fiber/stream.h"
#include "base/net/tcp.h"
#include "base/net/url.h"

namespace dsec::inline base {
namespace {

constexpr Bytes kLargestWebBody = MiB(256);

struct CurlTransfer {
  std::string body;
  std::optional<CURLcode> result;
  FiberCondition advanced;
};

size_t AppendBody(char* data, size_t /*one*/, size_t size, void* context) {
  CurlTransfer& transfer = *static_cast<CurlTransfer*>(context);
  if (transfer.body.size() + size > kLargestWebBody.count) return 0;
  transfer.body.append(data, size);
  transfer.advanced.NotifyAll();
  return size;
}

int StatusOfTransfer(CURL* easy) {
  long status = 0;  // NOLINT(google-runtime-int): libcurl's type.
  curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
  return static_cast<int>(status);
}

std::optional<double> DateOfTransfer(CURL* easy) {
  curl_header* header = nullptr;
  if (curl_easy_header(easy, "Date", 0, CURLH_HEADER, -1, &header) != CURLHE_OK) return {};
  const time_t date = curl_getdate(header->value, nullptr);
  return date < 0 ? std::nullopt : std::optional<double>(date);
}

int LimitTimeOfUnacknowledgedData(void* /*context*/, curl_socket_t socket, curlsocktype /*use*/) {
  BreakWhenUnacknowledged(socket);
  return CURL_SOCKOPT_OK;
}

// libcurl verifies the host of the URL. So the URL gets the server's name, and the connection is
// sent to the URL's original host. The returned list must outlive the transfer.
curl_slist* SetServerName(CURL* easy, const WebRequest& request) {
  const std::optional<WebUrl> original =
      request.tls_server_name.empty() ? std::nullopt : WebUrl::Parse(request.url);
  if (!original) return nullptr;
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  char* renamed = nullptr;
  if (curl_url_set(url.get(), CURLUPART_URL, request.url.c_str(), 0) != CURLUE_OK ||
      curl_url_set(url.get(), CURLUPART_HOST, request.tls_server_name.c_str(), 0) != CURLUE_OK ||
      curl_url_get(url.get(), CURLUPART_URL, &renamed, 0) != CURLUE_OK) {
    throw Error(Code::kInvalid, "'" + request.tls_server_name + "' is not a host name");
  }
  curl_easy_setopt(easy, CURLOPT_URL, renamed);
  curl_free(renamed);
  const std::string rule = "::" + HostAndPort{original->host, original->port}.Text();
  curl_slist* rules = curl_slist_append(nullptr, rule.c_str());
  curl_easy_setopt(easy, CURLOPT_CONNECT_TO, rules);
  return rules;
}

}  // namespace

// libcurl's sockets are gathered in one epoll descriptor, on which one fiber waits.
class WebClient::CurlEventLoop {
 public:
  CurlEventLoop() : events_(Fd(Check(epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor"))) {
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, Watch);
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this);
    driver_.Spawn([this] { Drive(); });
  }

  CURLcode Perform(CURL* easy, CurlTransfer& transfer, const WebRequest& request) {
    curl_multi_add_handle(multi_.get(), easy);
    const Defer remove([&] { curl_multi_remove_handle(multi_.get(), easy); });
    Act(CURL_SOCKET_TIMEOUT);
    for (size_t given = 0;;) {
      const auto has_new_data = [&] {
        return request.on_body && transfer.body.size() > given && StatusOfTransfer(easy) == 200;
      };
      transfer.advanced.Await([&] { return transfer.result || has_new_data(); });
      if (!has_new_data()) return transfer.result.value_or(CURLE_OK);
      // A copy, since the body grows while the callback waits.
      request.on_body(transfer.body.substr(std::exchange(given, transfer.body.size())));
    }
  }

 private:
  static int Watch(CURL* /*easy*/, curl_socket_t socket, int what, void* event_loop,
                   void* /*data*/) {
    const int events = static_cast<CurlEventLoop*>(event_loop)->events_.fd();
    epoll_event event{.events = ((what & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) |
                                ((what & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U),
                      .data = {.fd = socket}};
    if (what == CURL_POLL_REMOVE) {
      epoll_ctl(events, EPOLL_CTL_DEL, socket, nullptr);
    } else if (epoll_ctl(events, EPOLL_CTL_MOD, socket, &event) != 0) {
      epoll_ctl(events, EPOLL_CTL_ADD, socket, &event);
    }
    return 0;
  }

  [[noreturn]] void Drive() {
    // A request that starts during a wait may need an earlier timer. This bounds its delay, in ms.
    constexpr long kLongestWait = 50;  // NOLINT(google-runtime-int): libcurl's type.
    for (std::array<epoll_event, 64> ready{};; Yield()) {
      auto wait = kLongestWait;
      curl_multi_timeout(multi_.get(), &wait);
      events_.AwaitReadable(
          After(std::chrono::milliseconds(wait < 0 ? kLongestWait : std::min(wait, kLongestWait))));
      const int count = epoll_wait(events_.fd(), ready.data(), ready.size(), 0);
      for (int i = 0; i < count; ++i) Act(ready.at(i).data.fd);
      Act(CURL_SOCKET_TIMEOUT);
    }
  }

  void Act(curl_socket_t socket) {
    int count = 0;
    curl_multi_socket_action(multi_.get(), socket, 0, &count);
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
      CurlTransfer* transfer = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
      transfer->result = message->data.result;
      transfer->advanced.NotifyAll();
    }
  }

  Stream events_;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{curl_multi_init(), curl_multi_cleanup};
  FiberGroup driver_;
};

WebClient::WebClient() : event_loop_(std::make_unique<CurlEventLoop>()) {}
WebClient::~WebClient() = default;

WebResponse WebClient::Fetch(const WebRequest& request) {
  curl_slist* headers = curl_slist_append(nullptr, "Expect:");
  const Defer free_headers([&] { curl_slist_free_all(headers); });
  for (const std::string& header : request.headers) {
    headers = curl_slist_append(headers, header.c_str());
  }

  CurlTransfer transfer;
  std::array<char, CURL_ERROR_SIZE> cause{};
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* easy = handle.get();
  curl_easy_setopt(easy, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(easy, CURLOPT_USERAGENT, "dsec/" DSEC_VERSION);
  curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "");
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, request.connect_timeout / 1ms);
  curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, request.timeout / 1ms);
  // Each request has a buffer, and thousands may be waiting.
  curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, 4096L);
  // A machine that is taken away closes no connection.
  curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, 15L);
  curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, 5L);
  curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, LimitTimeOfUnacknowledgedData);
  curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, cause.data());
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, AppendBody);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(easy, CURLOPT_PRIVATE, &transfer);
  if (!request.method.empty())
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (!request.proxy.empty()) curl_easy_setopt(easy, CURLOPT_PROXY, request.proxy.c_str());
  request.tls.ApplyTo(easy);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> connect_to(SetServerName(easy, request),
                                                                      curl_slist_free_all);
  if (!request.body.empty()) {
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, &request.body.front());
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE,
                     static_cast<curl_off_t>(request.body.size()));
  }

  if (const CURLcode result = event_loop_->Perform(easy, transfer, request); result != CURLE_OK) {
    return {.body = cause[0] != '\0' ? cause.data() : curl_easy_strerror(result)};
  }
  curl_off_t retry_after = 0;
  curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &retry_after);
  return {.status = StatusOfTransfer(easy),
          .body = std::move(transfer.body),
          .retry_after = std::chrono::seconds(std::clamp<curl_off_t>(retry_after, 0, 3600)),
          .date = DateOfTransfer(easy)};
}

}  // namespace dsec::inline base
