#include "sdk/transport.h"

#include <fmt/format.h>

#include "base/child.h"
#include "base/lock.h"
#include "base/tcp.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr std::string_view kUnixScheme = "unix:";
constexpr std::string_view kHttpScheme = "http://";
constexpr int kTries = 4;
constexpr size_t kMostIdleConnections = 64;

Path SocketOf(const ClientOptions& options) {
  if (options.url.empty()) return options.home.socket();
  if (options.url.starts_with(kUnixScheme)) {
    return absolute(Path(options.url.substr(kUnixScheme.size())));
  }
  if (options.url.starts_with(kHttpScheme) && options.url.size() > kHttpScheme.size()) return {};
  throw Error(Code::kInvalid, "a server's URL must have the form unix:PATH or http://HOST:PORT");
}

// The node outlives this client, so it gets none of the client's secrets.
Environment NodeEnvironment(const Home& home) {
  Environment environment = home.AsVariables();
  for (const char* name :
       {"PATH", "DSEC_SCRATCH", "XDG_RUNTIME_DIR", "http_proxy", "https_proxy", "no_proxy"}) {
    if (std::string value = Getenv(name); !value.empty()) environment[name] = std::move(value);
  }
  return environment;
}

}  // namespace

ClientOptions ClientOptions::FromEnvironment() {
  return {
      .url = Getenv("DSEC_URL"), .token = Getenv("DSEC_TOKEN"), .home = Home::FromEnvironment()};
}

Transport::Transport(ClientOptions options)
    : options_(std::move(options)), socket_(SocketOf(options_)) {
  if (socket_.empty()) authority_ = Split(options_.url, '/').at(2);
}

HttpResponse Transport::Exchange(HttpRequest request) {
  request.headers["host"] = authority_.empty() ? "dsec" : authority_;
  if (!options_.token.empty()) request.headers["authorization"] = "Bearer " + options_.token;
  for (int tries = 1;; ++tries) {
    std::optional<HttpConnection> connection = TakeIdle();
    if (!connection) connection = Connect();
    try {
      HttpResponse response = connection->Exchange(request);
      const std::lock_guard lock(mutex_);
      if (idle_.size() < kMostIdleConnections) idle_.push_back(std::move(*connection));
      return response;
    } catch (const Error& error) {
      if (error.code() != Code::kUnavailable) throw;
      if (tries == kTries) {
        throw error.Within(fmt::format("the server at '{}{}'", authority_, socket_.native()));
      }
      const std::lock_guard lock(mutex_);
      idle_.clear();  // They most likely broke together.
    }
  }
}

std::optional<HttpConnection> Transport::TakeIdle() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return std::nullopt;
  HttpConnection connection = std::move(idle_.back());
  idle_.pop_back();
  return connection;
}

HttpConnection Transport::Connect() {
  if (!authority_.empty()) {
    for (const Endpoint& endpoint : ResolveEndpoint(authority_)) {
      if (auto stream = ConnectTcp(endpoint, After(10s))) return HttpConnection(std::move(*stream));
    }
    throw Error(Code::kUnavailable, SystemError("connect to", authority_).message());
  }
  if (auto stream = ConnectUnix(socket_)) return HttpConnection(std::move(*stream));
  if (!options_.url.empty() || options_.program.empty()) {
    throw Error(Code::kUnavailable, fmt::format("no node listens at '{}'", socket_.native()));
  }
  MakeFolders(options_.home.root);
  // Slot 0 is the node's own. Clients that find it absent take turns in slot 1.
  const Lock turn = Lock::Await(options_.home.node_lock(), 1);
  for (int starts = 0;; ++starts) {
    if (auto stream = ConnectUnix(socket_)) return HttpConnection(std::move(*stream));
    if (starts == kTries) throw Error(Code::kUnavailable, "the node stops as soon as it starts");
    if (const std::string complaint = StartNode(); !complaint.empty()) {
      throw Error(Code::kUnsupported, "cannot start a node: " + complaint);
    }
  }
}

// The node closes its output once it listens, having written nothing. Otherwise it says why not.
std::string Transport::StartNode() const {
  const ProgramResult result = RunProgram({.argv = {options_.program, "node", "serve", "--private"},
                                           .environment = NodeEnvironment(options_.home)});
  constexpr std::string_view kPrefix = "error: ";
  std::string_view complaint = Trim(result.output);
  if (complaint.starts_with(kPrefix)) complaint.remove_prefix(kPrefix.size());
  return std::string(complaint);
}

}  // namespace dsec
