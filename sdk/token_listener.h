#pragma once

#include <functional>
#include <string>

#include "base/http.h"

namespace dsec {

// A TCP address at which every request must carry a token, as a bearer or as the Basic password.
//
// Those who lack it cost little: no body of theirs is kept, each has a few seconds, and only so
// many are accepted at once.
class TokenListener {
 public:
  using Answer = std::function<HttpResponse(const HttpRequest&)>;

  // `address` is HOST:PORT. Throws kInvalid. Outside fibers, it starts no thread.
  TokenListener(const std::string& address, std::string token);

  // With the port that was really bound.
  [[nodiscard]] std::string url() const;
  [[nodiscard]] bool is_on_loopback() const;

  // Answers each client on a fiber of its own, until it is cancelled.
  [[noreturn]] void Serve(const Answer& answer, Bytes largest_body = kLargestHttpBody);

 private:
  void ServeClient(HttpConnection& client, const Answer& answer);

  std::string token_;
  Stream listener_;
  int strangers_ = 0;
  Condition fewer_strangers_;
};

}  // namespace dsec
