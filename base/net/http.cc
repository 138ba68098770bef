#include "base/net/http.h"

#include <poll.h>
#include <sys/socket.h>

#include <utility>

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/basic_dynamic_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <fmt/format.h>

#include "base/log.h"
#include "base/text.h"

namespace dsec::inline base {
namespace {

namespace http = boost::beast::http;

// How long a peer may go silent in the middle of a message.
constexpr Duration kStallTimeout = 60s;
// The time limits for the headers, from their first byte, and for the body, from the headers' end.
constexpr Duration kTimeForHead = 20s;
constexpr Duration kTimeForBody = 10min;
// How long input is still read and discarded after a request was rejected.
constexpr Duration kLingerTime = 2s;
constexpr Duration kTimeBetweenChecks = 2s;
constexpr Bytes kLargestHead = KiB(64);

template <bool kIsRequest>
using Parser = http::parser<kIsRequest, http::string_body>;
// Unlike Parser, it reserves no memory for the length that the request announces.
using StreamingParser = http::parser<true, http::basic_dynamic_body<boost::beast::flat_buffer>>;

HttpHeaders HeadersOf(const http::fields& fields) {
  HttpHeaders headers;
  for (const auto& field : fields) {
    const auto [header, is_first] = headers.try_emplace(Lower(std::string(field.name_string())));
    if (!is_first) header->second += header->first == "cookie" ? "; " : ", ";
    header->second += field.value();
  }
  return headers;
}

std::string HeaderIn(const HttpHeaders& headers, std::string_view name) {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::string HeaderLines(const HttpHeaders& headers) {
  std::string lines;
  for (const auto& [name, value] : headers) {
    if (value.find_first_of("\r\n") != std::string::npos) {
      throw Error(Code::kInvalid, "there is a line break in the header " + name);
    }
    lines += fmt::format("\r\n{}: {}", name, value);
  }
  return lines;
}

}  // namespace

std::string HttpRequest::Header(std::string_view name) const { return HeaderIn(headers, name); }
std::string HttpResponse::Header(std::string_view name) const { return HeaderIn(headers, name); }

std::string_view HttpRequest::path() const {
  return std::string_view(target).substr(0, target.find('?'));
}

class HttpConnection::MessageStream final : public ByteStream {
 public:
  MessageStream(Stream stream, Bytes largest_body, std::optional<TlsSession> tls)
      : stream_(std::move(stream)), tls_(std::move(tls)), largest_body_(largest_body) {}

  [[nodiscard]] int fd() const { return stream_.fd(); }

  std::string Read() override {
    if (buffer_.size() == 0) Fill(kNever);
    return TakeAll(buffer_);
  }

  void Write(std::string_view bytes) override { WriteUntil(bytes, kNever); }
  void CloseWrite() override { shutdown(stream_.fd(), SHUT_WR); }

  [[nodiscard]] bool HasPeerClosed() const {
    pollfd request{.fd = fd(), .events = POLLRDHUP};
    return poll(&request, 1, 0) > 0;
  }

  // Returns false if `deadline` passes before a message begins or the connection ends.
  bool AwaitMessage(Deadline deadline) {
    try {
      if (buffer_.size() == 0) Fill(deadline);
      return true;
    } catch (const Error& error) {
      if (error.code() != Code::kUnavailable || Clock::now() < deadline) throw;
      return false;
    }
  }

  // Reads the start line and the headers. Returns false if the peer disconnected between messages.
  template <bool kIsRequest>
  bool ReceiveHead(Parser<kIsRequest>& parser, Deadline first_byte, Deadline last_byte = kNever) {
    parser.body_limit(kIsRequest ? UINT64_MAX : largest_body_.count);
    parser.header_limit(kLargestHead.count);
    if (buffer_.size() == 0 && !Fill(first_byte)) return false;
    last_byte = std::min(last_byte, After(kTimeForHead));
    while (!parser.is_header_done()) Advance(parser, last_byte);
    return true;
  }

  template <bool kIsRequest>
  std::string ReceiveBody(Parser<kIsRequest>& parser) {
    if (kIsRequest) {
      if (parser.content_length().value_or(0) > largest_body_.count) throw BodyTooLarge();
      parser.body_limit(largest_body_.count);
      ContinueIfExpected(parser.get());
    }
    for (const Deadline end = After(kTimeForBody); !parser.is_done();) Advance(parser, end);
    return std::move(parser.get().body());
  }

  // Implements HttpRequest::read_body. The first call moves `head` into `body`.
  std::optional<std::string> ReceivePiece(Parser<true>& head,
                                          std::optional<StreamingParser>& body) {
    if (!body) ContinueIfExpected(body.emplace(std::move(head)).get());
    while (!body->is_done() && body->get().body().size() == 0) Advance(*body, kNever);
    if (body->get().body().size() == 0) return std::nullopt;
    return TakeAll(body->get().body());
  }

  void Send(std::string head, const HttpHeaders& headers, std::string_view body) {
    head += HeaderLines(headers);
    if (!head.starts_with("HTTP/1.1 204"))
      head += fmt::format("\r\ncontent-length: {}", body.size());
    head += "\r\n\r\n";
    // A small message goes in one write, so that the peer wakes once.
    if (body.size() < KiB(64).count) head += std::exchange(body, {});
    WriteUnlessStalled(head);
    WriteUnlessStalled(body);
  }

  void Send(const HttpResponse& response) {
    const std::string reason(http::obsolete_reason(http::int_to_status(response.status)));
    const std::string head = fmt::format("HTTP/1.1 {} {}", response.status, reason);
    if (!response.more) {
      Send(head, response.headers, response.body);
      return;
    }
    WriteUnlessStalled(head + HeaderLines(response.headers) +
                       "\r\ntransfer-encoding: chunked\r\n\r\n");
    for (std::optional<std::string> piece = response.body; piece; piece = response.more()) {
      if (piece->empty()) continue;  // An empty chunk would end the body.
      WriteUnlessStalled(fmt::format("{:x}\r\n{}\r\n", piece->size(), *piece));
    }
    WriteUnlessStalled("0\r\n\r\n");
  }

  // Sends the last response of the connection. Closing a socket with unread input resets it, and
  // the peer may then never see `response`. So further input is read and discarded for a moment
  // first.
  void SendLast(HttpResponse response) {
    response.headers["connection"] = "close";
    response.take_over ? std::exchange(response.take_over, nullptr)(*this) : Send(response);
    CloseWrite();
    for (const Deadline end = After(kLingerTime); Clock::now() < end && Fill(end); Yield()) {
      buffer_.clear();
    }
  }

 private:
  static std::string TakeAll(boost::beast::flat_buffer& buffer) {
    std::string bytes(static_cast<const char*>(buffer.data().data()), buffer.size());
    buffer.clear();
    return bytes;
  }

  [[nodiscard]] Error BodyTooLarge() const {
    return {Code::kTooLarge, "the message is larger than " + Format(largest_body_)};
  }

  void ContinueIfExpected(const http::fields& headers) {
    if (Lower(std::string(headers["expect"])) != "100-continue") return;
    WriteUnlessStalled("HTTP/1.1 100 Continue\r\n\r\n");
  }

  // Parses the buffered input, or waits for more if that is not enough.
  template <bool kIsRequest>
  void Advance(http::basic_parser<kIsRequest>& parser, Deadline deadline) {
    boost::beast::error_code failure = http::error::need_more;
    if (buffer_.size() > 0) {
      failure = {};
      // Beast does not limit trailers, and throws if a trailer field exceeds the header limit. So
      // it is never given more bytes than that limit at once.
      buffer_.consume(parser.put(boost::asio::buffer(buffer_.data(), kLargestHead.count), failure));
      if (!failure) return;
    }
    if (failure == http::error::body_limit) throw BodyTooLarge();
    // Beast limits the headers, but would buffer a chunk's size line or a trailer without limit.
    if (failure == http::error::header_limit ||
        (failure == http::error::need_more && buffer_.size() > kLargestHead.count)) {
      throw Error(Code::kTooLarge, "the headers are larger than " + Format(kLargestHead));
    }
    if (failure != http::error::need_more) {
      throw Error(Code::kInvalid, "malformed HTTP: " + failure.message());
    }
    // A streamed body has no deadline, and may pause for long, as a command's input does.
    if (!Fill(deadline == kNever ? kNever : std::min(deadline, After(kStallTimeout)))) {
      throw Error(Code::kUnavailable, "the connection closed in the middle of a message");
    }
  }

  void WriteUntil(std::string_view bytes, Deadline deadline) {
    tls_ ? tls_->Write(stream_, bytes, deadline) : stream_.Write(bytes, deadline);
  }

  void WriteUnlessStalled(std::string_view bytes) {
    // Each piece has its own timeout, so that a large body may be slow but may not stall.
    for (constexpr size_t kPiece = MiB(1).count; !bytes.empty();) {
      const std::string_view piece = bytes.substr(0, kPiece);
      WriteUntil(piece, After(kStallTimeout));
      bytes.remove_prefix(piece.size());
    }
  }

  bool Fill(Deadline deadline) {
    const auto space = buffer_.prepare(next_read_);
    const std::span<char> into(static_cast<char*>(space.data()), space.size());
    const size_t count = tls_ ? tls_->Read(stream_, into, deadline) : stream_.Read(into, deadline);
    buffer_.commit(count);
    if (count == next_read_) next_read_ = std::min<size_t>(next_read_ * 4, KiB(128).count);
    return count > 0;
  }

  Stream stream_;
  std::optional<TlsSession> tls_;
  Bytes largest_body_;
  boost::beast::flat_buffer buffer_;
  size_t next_read_ = 2048;  // Grows with large messages. Most connections are idle.
};

HttpConnection::HttpConnection(Stream stream, Bytes largest_body, std::optional<TlsSession> tls)
    : messages_(std::make_unique<MessageStream>(std::move(stream), largest_body, std::move(tls))) {}
HttpConnection::HttpConnection(HttpConnection&&) noexcept = default;
HttpConnection& HttpConnection::operator=(HttpConnection&&) noexcept = default;
HttpConnection::~HttpConnection() = default;

int HttpConnection::fd() const { return messages_->fd(); }

std::unique_ptr<ByteStream> HttpConnection::IntoByteStream() && { return std::move(messages_); }

HttpResponse HttpConnection::Exchange(const HttpRequest& request, Deadline deadline,
                                      const std::function<void()>& while_waiting) {
  messages_->Send(fmt::format("{} {} HTTP/1.1", request.method, request.target), request.headers,
                  request.body);
  while (while_waiting && After(kTimeBetweenChecks) < deadline &&
         !messages_->AwaitMessage(After(kTimeBetweenChecks))) {
    while_waiting();
  }
  Parser<false> parser;
  if (!messages_->ReceiveHead(parser, deadline)) {
    throw Error(Code::kUnavailable, "the connection closed with no answer");
  }
  return {.status = static_cast<int>(parser.get().result_int()),
          .headers = HeadersOf(parser.get()),
          .body = messages_->ReceiveBody(parser)};
}

void HttpConnection::Serve(const std::function<HttpResponse(HttpRequest)>& answer,
                           const std::function<HttpResponse(const Error&)>& refuse,
                           const HttpEarlyHandler& early, Deadline first_headers_deadline) {
  bool is_responding = false;
  try {
    for (;; first_headers_deadline = kNever) {
      is_responding = false;
      Parser<true> parser;
      if (!messages_->ReceiveHead(parser, first_headers_deadline, first_headers_deadline)) return;
      HttpRequest request{.method = std::string(parser.get().method_string()),
                          .target = std::string(parser.get().target()),
                          .headers = HeadersOf(parser.get()),
                          .has_client_closed = [this] { return messages_->HasPeerClosed(); }};
      const bool keeps_alive = parser.get().keep_alive();
      std::optional<StreamingParser> streamed;
      request.read_body = [&] { return messages_->ReceivePiece(parser, streamed); };
      std::optional<HttpResponse> response = early ? early(request) : std::nullopt;
      if (!response) {
        request.read_body = nullptr;
        request.body = messages_->ReceiveBody(parser);
        response = answer(std::move(request));
      }
      is_responding = true;
      if (response->take_over || !(streamed ? streamed->is_done() : parser.is_done())) {
        messages_->SendLast(std::move(*response));
        return;
      }
      messages_->Send(*response);
      if (!keeps_alive || response->Header("connection") == "close") return;
    }
  } catch (const std::exception& failure) {
    const Error error = AsError(failure);
    if (error.code() == Code::kUnavailable) {
      Log(is_responding ? LogLevel::kInfo : LogLevel::kDebug,
          (is_responding ? "a response was not delivered: " : "a connection ended: ") +
              error.message());
      return;
    }
    if (IsRequestError(error.code()) && !is_responding) {
      LogInfo("refused a request: " + error.message());
    } else {
      LogWarning("closed a connection after a failure: " + error.message());
    }
    // The client may be gone already, which is no further failure.
    if (!is_responding) Succeeds([&] { messages_->SendLast(refuse(error)); });
  }
}

}  // namespace dsec::inline base
