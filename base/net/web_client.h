// An HTTP and HTTPS client for fibers, built on libcurl, for model servers and Kubernetes's API.
// Requests share connections and need no thread of their own.

#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/net/web_tls.h"
#include "base/units.h"

namespace dsec::inline base {

struct WebRequest {
  std::string url;
  std::vector<std::string> headers;  // "Name: value"
  std::string_view body;             // If not empty, the request is a POST.
  Duration connect_timeout = 10s;
  Duration timeout = 1min;
  // Called on the caller's fiber with each piece of the body of a 200 response as it arrives. The
  // response still contains the whole body.
  std::function<void(std::string_view)> on_body;
  std::string method;  // If not empty, it replaces GET or POST.
  std::string proxy;   // If not empty, it replaces the proxy that the environment names.
  WebTlsOptions tls;
  std::string
      tls_server_name;  // The name in the server's certificate, if it is not the URL's host.
};

struct WebResponse {
  int status = 0;    // 0 if no complete response arrived.
  std::string body;  // If `status` is 0, the error message.
  Duration retry_after{};
  std::optional<double> date;  // The server's clock, in seconds since 1970.
};

class WebClient {
 public:
  WebClient();
  ~WebClient();

  // Does not follow redirects, since they could send an API key to another server.
  WebResponse Fetch(const WebRequest& request);

 private:
  class CurlEventLoop;
  std::unique_ptr<CurlEventLoop> event_loop_;
};

}  // namespace dsec::inline base
