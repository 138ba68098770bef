// Gets requests to a node: finds or starts it, reuses connections, and retries.

#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/http.h"
#include "sdk/home.h"

namespace dsec {

struct ClientOptions {
  // "unix:PATH" or "http://HOST:PORT". If empty, the client uses the private node of `home`.
  std::string url;
  std::string token;
  Home home;
  // The dsec program with which to start that node when none runs. If empty, none is started.
  Path program = "dsec";

  // From DSEC_URL, DSEC_TOKEN and DSEC_HOME.
  static ClientOptions FromEnvironment();
};

// Safe to share among threads or fibers. Its open connections keep a private node from leaving.
class Transport {
 public:
  explicit Transport(ClientOptions options);

  // Repeats `request` if the connection breaks, so it must be repeatable or name its operation.
  HttpResponse Exchange(HttpRequest request);

 private:
  std::optional<HttpConnection> TakeIdle();
  HttpConnection Connect();
  std::string StartNode() const;

  ClientOptions options_;
  std::string authority_;  // For TCP; or else
  Path socket_;
  std::mutex mutex_;
  std::vector<HttpConnection> idle_;
};

}  // namespace dsec
