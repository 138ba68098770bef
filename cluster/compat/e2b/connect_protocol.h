// The server's side of the Connect protocol (connectrpc.com), with JSON messages over HTTP/1.1, in
// which E2B's SDK calls processes and files. The routes for those use it.

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cluster/compat/e2b/e2b_request.h"

namespace dsec::cluster::e2b {

// How long a stream waits for news before it sends a keep-alive message, which also finds out
// whether the client is still there.
inline constexpr Duration kKeepAliveInterval = 10s;

// An error with one of Connect's own codes, for the few that dsec's codes cannot express.
class ConnectError : public Error {
 public:
  ConnectError(std::string connect_code, int status, std::string message)
      : Error(Code::kConflict, std::move(message)),
        connect_code_(std::move(connect_code)),
        status_(status) {}

  [[nodiscard]] const std::string& connect_code() const { return connect_code_; }
  [[nodiscard]] int status() const { return status_; }

 private:
  std::string connect_code_;
  int status_;
};

// Reads the messages of a streaming call's request.
class ConnectMessageReader {
 public:
  explicit ConnectMessageReader(const HttpRequest& request) : request_(request) {}

  // Returns nullopt at the end of the request.
  std::optional<std::string> Next();
  // For a call whose request is one message.
  std::string Only();

 private:
  bool Fill(size_t size);

  const HttpRequest& request_;
  std::string unread_;
};

// The response to a streaming call. It sends `first`, and then what `next` returns, until that
// returns no message or throws. It stops early if the client has left.
HttpResponse ConnectStreamResponse(const HttpRequest& request, const Json& first,
                                   std::function<std::vector<Json>()> next);

// The response to a call that has failed, whether it is a streaming call or not.
HttpResponse ConnectErrorResponse(const HttpRequest& request, const Error& error);

// The SDK recognises a sandbox that has ended by these words.
std::string MessageForMissingSandbox(const Error& cause);

}  // namespace dsec::cluster::e2b
