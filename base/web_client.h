// HTTP and HTTPS to the outside, through libcurl. For fibers: requests share connections and cost
// no thread.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace dsec {

struct WebRequest {
  std::string url;
  std::vector<std::string> headers;  // "Name: value"
  std::string_view body;             // A POST, unless empty.
  Duration connect_timeout = 10s;
  Duration timeout = 1min;
  // Given the body of a 200 as it comes, on the caller's fiber. The response still has it whole.
  std::function<void(std::string_view)> on_body;
};

struct WebResponse {
  int status = 0;    // 0 if no whole answer came.
  std::string body;  // Or then the cause.
  Duration retry_after{};
};

class WebClient {
 public:
  WebClient();
  ~WebClient();

  // Follows no redirect, which could carry a key elsewhere.
  WebResponse Fetch(const WebRequest& request);

 private:
  class Engine;
  std::unique_ptr<Engine> engine_;
};

}  // namespace dsec
