#include "base/http.h"

#include <utility>

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <fmt/format.h>

#include "base/text.h"

namespace dsec {
namespace {

namespace http = boost::beast::http;

// How long a peer may go silent in the middle of a message.
constexpr Duration kStall = 60s;

HttpHeaders HeadersOf(const http::fields& fields) {
  HttpHeaders headers;
  for (const auto& field : fields) {
    headers[Lower(std::string(field.name_string()))] = std::string(field.value());
  }
  return headers;
}

std::string HeaderLines(const HttpHeaders& headers) {
  std::string lines;
  for (const auto& [name, value] : headers) {
    if (value.find_first_of("\r\n") != std::string::npos) {
      throw Error(Code::kInvalid, "a line break in the header " + name);
    }
    lines += fmt::format("\r\n{}: {}", name, value);
  }
  return lines;
}

}  // namespace

std::string HttpRequest::Header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

class HttpConnection::Transport {
 public:
  Transport(Stream stream, Bytes largest_body)
      : stream_(std::move(stream)), largest_body_(largest_body) {}

  // Empty if the peer left between messages.
  template <bool kIsRequest>
  std::optional<http::message<kIsRequest, http::string_body>> Receive(Deadline first_byte) {
    http::parser<kIsRequest, http::string_body> parser;
    parser.body_limit(largest_body_.count);
    parser.header_limit(KiB(64).count);
    if (buffer_.size() == 0 && !Fill(first_byte)) return std::nullopt;
    while (!parser.is_done()) {
      const bool had_header = parser.is_header_done();
      boost::beast::error_code failure;
      if (buffer_.size() > 0) buffer_.consume(parser.put(buffer_.data(), failure));
      if (failure == http::error::body_limit) {
        throw Error(Code::kTooLarge, "the message is larger than " + Format(largest_body_));
      }
      if (failure && failure != http::error::need_more) {
        throw Error(Code::kInvalid, "malformed HTTP: " + failure.message());
      }
      if (!had_header && parser.is_header_done() && parser.get()["expect"] == "100-continue") {
        stream_.Write("HTTP/1.1 100 Continue\r\n\r\n", After(kStall));
      }
      if (!parser.is_done() && (failure || buffer_.size() == 0) && !Fill(After(kStall))) {
        throw Error(Code::kUnavailable, "the connection closed in the middle of a message");
      }
    }
    return parser.release();
  }

  void Send(std::string head, const HttpHeaders& headers, std::string_view body) {
    head += HeaderLines(headers);
    head += fmt::format("\r\ncontent-length: {}\r\n\r\n", body.size());
    // A small message goes in one write, so that the peer wakes once.
    if (body.size() < KiB(64).count) head += std::exchange(body, {});
    stream_.Write(head, After(kStall));
    stream_.Write(body, After(kStall));
  }

  void Send(const HttpResponse& response) {
    const std::string reason(http::obsolete_reason(http::int_to_status(response.status)));
    const std::string head = fmt::format("HTTP/1.1 {} {}", response.status, reason);
    if (!response.more) {
      Send(head, response.headers, response.body);
      return;
    }
    stream_.Write(head + HeaderLines(response.headers) + "\r\ntransfer-encoding: chunked\r\n\r\n",
                  After(kStall));
    for (std::optional<std::string> piece = response.body; piece; piece = response.more()) {
      if (piece->empty()) continue;  // An empty chunk would end the body.
      stream_.Write(fmt::format("{:x}\r\n{}\r\n", piece->size(), *piece), After(kStall));
    }
    stream_.Write("0\r\n\r\n", After(kStall));
  }

 private:
  bool Fill(Deadline deadline) {
    const auto space = buffer_.prepare(next_read_);
    const size_t count = stream_.Read({static_cast<char*>(space.data()), space.size()}, deadline);
    buffer_.commit(count);
    if (count == next_read_) next_read_ = std::min<size_t>(next_read_ * 4, KiB(128).count);
    return count > 0;
  }

  Stream stream_;
  Bytes largest_body_;
  boost::beast::flat_buffer buffer_;
  size_t next_read_ = 2048;  // Small until large messages come: most connections only wait.
};

HttpConnection::HttpConnection(Stream stream, Bytes largest_body)
    : transport_(std::make_unique<Transport>(std::move(stream), largest_body)) {}
HttpConnection::HttpConnection(HttpConnection&&) noexcept = default;
HttpConnection& HttpConnection::operator=(HttpConnection&&) noexcept = default;
HttpConnection::~HttpConnection() = default;

HttpResponse HttpConnection::Exchange(const HttpRequest& request, Deadline deadline) {
  transport_->Send(fmt::format("{} {} HTTP/1.1", request.method, request.target), request.headers,
                   request.body);
  auto message = transport_->Receive<false>(deadline);
  if (!message) throw Error(Code::kUnavailable, "the connection closed with no answer");
  return {.status = static_cast<int>(message->result_int()),
          .headers = HeadersOf(*message),
          .body = std::move(message->body())};
}

void HttpConnection::Serve(const std::function<HttpResponse(HttpRequest)>& answer,
                           const std::function<HttpResponse(const Error&)>& refuse) {
  try {
    while (auto message = transport_->Receive<true>(kNever)) {
      HttpResponse response = answer({.method = std::string(message->method_string()),
                                      .target = std::string(message->target()),
                                      .headers = HeadersOf(*message),
                                      .body = std::move(message->body())});
      transport_->Send(response);
      if (!message->keep_alive() || response.headers["connection"] == "close") return;
    }
  } catch (const Error& error) {
    if (IsRefusal(error.code())) BestEffort([&] { transport_->Send(refuse(error)); });
  }
}

}  // namespace dsec
