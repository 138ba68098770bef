// Sends HTTP requests to a dsec server. It finds the server or starts a private node, reuses
// connections, and retries. Client, Trainer, the gateway and nodes all connect through it.

#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/codec/digest.h"
#include "base/net/http.h"
#include "base/net/tcp.h"
#include "sdk/config/home.h"

namespace dsec {

struct ClientOptions {
  // "unix:PATH", or an http or https URL. If empty, the client uses the private node of `home`.
  std::string url;
  std::string token;
  // The PEM certificates to trust for an https server. If empty, the system's are trusted.
  std::string trusted;
  // How long to keep retrying when a server that has answered before is unreachable, as in a
  // restart.
  Duration patience{};
  // While a request waits for its response, the client pings the server, and gives up on a server
  // that answers no ping for this long. The first limit applies until the server has answered any
  // request, and the second from then on. Zero means that the client sends no pings, and waits.
  Duration first_ping_timeout{};
  Duration ping_timeout{};
  size_t idle_connections = 64;  // The most connections that stay open for later requests.
  Home home;
  // The dsec program that starts the private node if none is running. If empty, none is started.
  Path program = "dsec";
  // Called when the server lacks an image or layers. Returns whether it has uploaded them.
  std::function<bool(const std::string& image, const std::vector<Digest>& layers)> publish;
  // If set, it is given the work of each request, and may run that work on another thread. It
  // returns when the work has ended, and passes on its exception.
  std::function<void(const std::function<void()>& request)> run_request;

  // From DSEC_URL, DSEC_TOKEN, DSEC_CA and DSEC_HOME. It reads DSEC_CA's file, which may be a pipe.
  static ClientOptions FromEnvironment();
};

std::string TokenFromEnvironment();

// A parsed http or https URL of a server.
struct ServerUrl {
  HostAndPort address;
  bool is_secure = false;

  // Empty for any other scheme. Throws kInvalid.
  static std::optional<ServerUrl> Parse(std::string_view url);
  [[nodiscard]] std::string Text() const;
};

// The server sent no response at all, as opposed to a response with the code kUnavailable.
class NoResponseError : public Error {
 public:
  // How far the request got: the connection was refused, it could not be made for another reason,
  // it broke after sending began, or the server stopped answering pings.
  enum class RequestProgress : uint8_t { kRefused, kUnconnected, kSent, kUnresponsive };

  NoResponseError(RequestProgress progress, std::string message, std::string hint = {})
      : Error(Code::kUnavailable, std::move(message), std::move(hint)), progress_(progress) {}

  [[nodiscard]] RequestProgress progress() const { return progress_; }

 private:
  RequestProgress progress_;
};

// Safe to share among threads or fibers. Its open connections keep a private node from exiting.
class Transport {
 public:
  explicit Transport(ClientOptions options);

  // Retries `request` if the connection breaks, so it must be idempotent or have an operation id.
  HttpResponse Exchange(HttpRequest request);
  // Sends `request` at most once, after adding the Host and Authorization headers to it.
  HttpResponse ExchangeOnce(HttpRequest& request, Deadline deadline = kNever);
  // Sends `request` on a new connection. If the status is 101, `stream` gets that connection.
  HttpResponse Upgrade(HttpRequest request, std::unique_ptr<ByteStream>& stream);
  // Fails the exchanges that are under way, and all later ones.
  void Close();

  [[nodiscard]] const ClientOptions& options() const { return options_; }

 private:
  bool ShouldKeepRetrying();
  // Throws NoResponseError if the server answers no ping in time.
  void RequireResponsiveServer(int socket);
  [[nodiscard]] bool AnswersPing(Deadline deadline) const;
  void AddOwnHeaders(HttpRequest& request) const;
  [[nodiscard]] std::string DescribeServer() const;
  std::optional<HttpConnection> TakeIdle();
  HttpConnection Dial(const ServerUrl& server, Deadline deadline) const;
  HttpConnection ConnectLocally() const;
  [[nodiscard]] std::string StartNode() const;

  ClientOptions options_;
  std::optional<ServerUrl> server_;  // Set for a TCP server. Otherwise `socket_` is used.
  Path socket_;
  std::optional<TlsContext> tls_;

  mutable std::mutex mutex_;
  mutable std::optional<IpEndpoint> last_failed_;  // Of the server's addresses, it is tried last.
  std::vector<HttpConnection> idle_;
  std::set<int> busy_;
  bool has_answered_ = false;
  std::optional<Deadline> unreachable_since_;
  std::optional<NoResponseError> unresponsive_;  // Once it is set, every exchange fails with it.
  bool closed_ = false;
};

}  // namespace dsec
