#include "sdk/transport.h"

#include <fmt/format.h>

#include "base/child.h"
#include "base/lock.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr std::string_view kUnixScheme = "unix:";
constexpr int kTries = 4;
constexpr size_t kMostIdleConnections = 64;

Path SocketOf(const ClientOptions& options) {
  if (options.url.empty()) return options.home.socket();
  if (options.url.starts_with(kUnixScheme)) {
    return absolute(Path(options.url.substr(kUnixScheme.size())));
  }
  throw Error(Code::kInvalid, "DSEC_URL must have the form unix:PATH");
}

// The node outlives this client, so it gets none of the client's secrets.
Environment NodeEnvironment(const Home& home) {
  Environment environment = {{"DSEC_HOME", home.root}};
  if (!home.config.empty()) environment["DSEC_CONFIG"] = home.config;
  for (const char* name : {"PATH", "DSEC_SCRATCH"}) {
    if (std::string value = Getenv(name); !value.empty()) environment[name] = std::move(value);
  }
  return environment;
}

}  // namespace

ClientOptions ClientOptions::FromEnvironment() {
  return {.url = Getenv("DSEC_URL"), .home = Home::FromEnvironment()};
}

Transport::Transport(ClientOptions options)
    : options_(std::move(options)), socket_(SocketOf(options_)) {}

HttpResponse Transport::Exchange(const HttpRequest& request) {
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
      if (tries == kTries) throw error.Within(fmt::format("the node at '{}'", socket_.native()));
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
