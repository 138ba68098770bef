#include "base/net/reverse_proxy.h"

#include <algorithm>

#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <fmt/format.h>

#include "base/text.h"

namespace dsec::inline base {
namespace {

constexpr Bytes kLargestForwardedHead = KiB(64);
constexpr int kMostInterimResponses = 16;
constexpr int kSwitchingProtocols = 101;

bool IsAboutOneConnection(std::string_view header) {
  return header == "connection" || header == "keep-alive" || header == "upgrade" ||
         header == "te" || header == "expect" || header.starts_with("proxy-");
}

std::string HeadText(std::string start_line, const HttpHeaderList& headers) {
  for (const auto& [name, value] : headers) start_line += fmt::format("\r\n{}: {}", name, value);
  return start_line + "\r\n\r\n";
}

// One request and its response. One fiber carries each direction.
class ForwardedExchange {
 public:
  ForwardedExchange(const HttpRequest& request, ByteStream& client, ByteStream& server,
                    const std::function<void(HttpHeaderList&)>& edit_headers)
      : request_(request),
        client_(client),
        server_(server),
        edit_headers_(edit_headers),
        asks_for_websocket_(request.method == "GET" &&
                            Lower(request.Header("upgrade")) == "websocket") {}

  // Returns when the server has finished, or when the client has left.
  void Run() {
    FiberGroup directions;
    directions.Spawn([this] { CarryRequest(); });
    directions.Spawn([this] { CarryResponse(); });
    // Either peer may break its connection at any time, which is not an error here.
    Succeeds([&] { directions.Join(1); });
  }

 private:
  struct ResponseHead {
    int status = 0;
    HttpHeaderList headers;
  };

  void CarryRequest() {
    const bool is_chunked = request_.headers.contains("transfer-encoding");
    HttpHeaderList headers;
    for (const auto& [name, value] : request_.headers) {
      const bool is_replaced =
          is_chunked && (name == "transfer-encoding" || name == "content-length");
      if (!IsAboutOneConnection(name) && !is_replaced) headers.emplace_back(name, value);
    }
    if (is_chunked) headers.emplace_back("transfer-encoding", "chunked");
    AddConnectionHeaders(headers, asks_for_websocket_);
    SendToServer(
        HeadText(fmt::format("{} {} HTTP/1.1", request_.method, request_.target), headers));
    while (const std::optional<std::string> piece = request_.read_body()) {
      SendToServer(is_chunked ? fmt::format("{:x}\r\n{}\r\n", piece->size(), *piece) : *piece);
    }
    if (is_chunked) SendToServer("0\r\n\r\n");
    // A client waits for the status 101 before it sends a WebSocket frame. Anything earlier would
    // be its next request.
    for (std::string bytes; !(bytes = client_.Read()).empty(); Yield()) {
      if (is_websocket_) SendToServer(bytes);
    }
  }

  // A server may answer and close without reading the whole request. Its answer still counts.
  void SendToServer(std::string_view bytes) {
    if (is_server_reading_) is_server_reading_ = Succeeds([&] { server_.Write(bytes); });
  }

  void CarryResponse() {
    client_.Write(HeadForClient());
    client_.Write(unparsed_);
    for (std::string bytes; !(bytes = server_.Read()).empty(); Yield()) client_.Write(bytes);
  }

  std::string HeadForClient() {
    ResponseHead head;
    try {
      head = ReadFinalHead();
      std::erase_if(head.headers,
                    [](const auto& header) { return IsAboutOneConnection(header.first); });
      edit_headers_(head.headers);
    } catch (const Error& error) {
      unparsed_ = "the server in the sandbox gave no valid answer: " + error.message() + "\n";
      head = {
          502,
          {{"content-type", "text/plain"}, {"content-length", std::to_string(unparsed_.size())}}};
      AddConnectionHeaders(head.headers, false);
      client_.Write(HeadText("HTTP/1.1 502 Bad Gateway", head.headers) + unparsed_);
      throw;
    }
    is_websocket_ = head.status == kSwitchingProtocols;
    AddConnectionHeaders(head.headers, is_websocket_);
    namespace http = boost::beast::http;
    const std::string reason(http::obsolete_reason(http::int_to_status(head.status)));
    return HeadText(fmt::format("HTTP/1.1 {:03} {}", head.status, reason), head.headers);
  }

  static void AddConnectionHeaders(HttpHeaderList& headers, bool is_websocket) {
    headers.emplace_back("connection", is_websocket ? "Upgrade" : "close");
    if (is_websocket) headers.emplace_back("upgrade", "websocket");
  }

  ResponseHead ReadFinalHead() {
    for (int skipped = 0; skipped < kMostInterimResponses; ++skipped) {
      ResponseHead head = ReadHead();
      if (head.status >= 200 || (head.status == kSwitchingProtocols && asks_for_websocket_)) {
        return head;
      }
      if (head.status == kSwitchingProtocols) break;
    }
    throw Error(Code::kInvalid, "it sent no final status");
  }

  ResponseHead ReadHead() {
    namespace http = boost::beast::http;
    http::response_parser<http::empty_body> parser;
    parser.header_limit(kLargestForwardedHead.count);
    parser.body_limit(UINT64_MAX);
    while (!parser.is_header_done()) {
      boost::beast::error_code failure = http::error::need_more;
      if (!unparsed_.empty()) {
        failure = {};
        unparsed_.erase(0, parser.put(boost::asio::buffer(unparsed_), failure));
      }
      if (!failure) continue;
      if (failure != http::error::need_more) throw Error(Code::kInvalid, failure.message());
      if (unparsed_.size() > kLargestForwardedHead.count) {
        throw Error(Code::kTooLarge, "header limit exceeded");
      }
      const std::string more = server_.Read();
      if (more.empty()) throw Error(Code::kUnavailable, "it closed the connection");
      unparsed_ += more;
    }
    ResponseHead head{.status = static_cast<int>(parser.get().result_int())};
    for (const auto& field : parser.get()) {
      head.headers.emplace_back(Lower(std::string(field.name_string())), field.value());
    }
    return head;
  }

  const HttpRequest& request_;
  ByteStream& client_;
  ByteStream& server_;
  const std::function<void(HttpHeaderList&)>& edit_headers_;
  bool asks_for_websocket_;
  bool is_websocket_ = false;
  bool is_server_reading_ = true;
  std::string unparsed_;  // From the server.
};

}  // namespace

HttpResponse ForwardToUntrustedServer(HttpRequest request, std::shared_ptr<ByteStream> server,
                                      std::function<void(HttpHeaderList&)> edit_headers) {
  return {.take_over = [request = std::move(request), server = std::move(server),
                        edit_headers = std::move(edit_headers)](ByteStream& client) {
    ForwardedExchange(request, client, *server, edit_headers).Run();
  }};
}

}  // namespace dsec::inline base
