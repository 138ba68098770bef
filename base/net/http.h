// An HTTP/1.1 client and server connection over a Stream, parsed by Boost.Beast. The SDK's client
// and all of dsec's servers use it.

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/fiber/stream.h"
#include "base/net/byte_stream.h"
#include "base/net/tls.h"

namespace dsec::inline base {

inline constexpr Bytes kLargestHttpBody = MiB(96);

// Names are in lower case.
using HttpHeaders = std::map<std::string, std::string, std::less<>>;

struct HttpRequest {
  std::string method;
  std::string target;  // The path, and the query string if there is one.
  HttpHeaders headers;
  std::string body;
  // Set by a server: whether the client has closed the connection, or at least its sending half.
  // It may be called only while the request is being answered.
  std::function<bool()> has_client_closed;
  // Set for an HttpEarlyHandler, in place of `body`: returns the next piece of the body, which is
  // never empty, or nullopt at its end. It may be called only while the request is being answered.
  std::function<std::optional<std::string>()> read_body;

  // Empty if absent.
  [[nodiscard]] std::string Header(std::string_view name) const;
  // The target without its query string.
  [[nodiscard]] std::string_view path() const;
};

struct HttpResponse {
  int status = 200;
  HttpHeaders headers;
  std::string body;
  // If set, a server streams the rest of the body by calling this until it returns nullopt. If it
  // throws, the connection closes with the body unfinished.
  std::function<std::optional<std::string>()> more;
  // If set, a server sends nothing itself. It lends the connection to this function, which writes
  // the whole response, and then closes the connection.
  std::function<void(ByteStream& client)> take_over;

  // Empty if absent.
  [[nodiscard]] std::string Header(std::string_view name) const;
};

// Sees a request before its body is read. It returns nullopt to leave the request to the usual
// handler. Or it answers the request itself, to reject it or to stream a body of any size.
using HttpEarlyHandler = std::function<std::optional<HttpResponse>(const HttpRequest&)>;

class HttpConnection {
 public:
  explicit HttpConnection(Stream stream, Bytes largest_body = kLargestHttpBody,
                          std::optional<TlsSession> tls = std::nullopt);
  HttpConnection(HttpConnection&&) noexcept;
  HttpConnection& operator=(HttpConnection&&) noexcept;
  ~HttpConnection();

  // For a client: sends `request` and returns the response. Throws kUnavailable if the connection
  // breaks. Until the response begins, `while_waiting` is called every two seconds, and may throw
  // to give up.
  HttpResponse Exchange(const HttpRequest& request, Deadline deadline = kNever,
                        const std::function<void()>& while_waiting = {});

  // For a server: answers requests until the client disconnects or is too slow in sending one. A
  // malformed or oversized request is answered by `refuse`, and closes the connection. The
  // connection also closes if `early` answers without reading the whole body, or if the headers of
  // the first request have not arrived by `first_headers_deadline`. Any failure is logged and
  // closes only this connection. Only Cancelled is thrown.
  void Serve(const std::function<HttpResponse(HttpRequest)>& answer,
             const std::function<HttpResponse(const Error&)>& refuse,
             const HttpEarlyHandler& early = {}, Deadline first_headers_deadline = kNever);

  // For a client that got the status 101: the connection as a plain stream.
  std::unique_ptr<ByteStream> IntoByteStream() &&;

  [[nodiscard]] int fd() const;

 private:
  class MessageStream;
  std::unique_ptr<MessageStream> messages_;
};

}  // namespace dsec::inline base
