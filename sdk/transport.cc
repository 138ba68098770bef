#include "sdk/transport.h"

#include <fmt/format.h>

#include "base/backoff.h"
#include "base/child.h"
#include "base/defer.h"
#include "base/lock.h"
#include "base/text.h"
#include "sdk/routes.h"

namespace dsec {
namespace {

constexpr std::string_view kUnixScheme = "unix:";
constexpr int kTries = 4;
constexpr Duration kTimeToConnect = 10s;

Error BadUrl() {
  return {Code::kInvalid,
          "a server's URL must have the form https://HOST:PORT, http://HOST:PORT or unix:PATH"};
}

Path SocketOf(const ClientOptions& options) {
  if (options.url.empty()) return options.home.socket();
  if (!options.url.starts_with(kUnixScheme)) throw BadUrl();
  return absolute(Path(options.url.substr(kUnixScheme.size())));
}

// The node outlives this client, so it gets none of the client's secrets.
Environment NodeEnvironment(const Home& home) {
  Environment environment = home.AsVariables();
  for (const char* name : {"PATH", "DSEC_SCRATCH", "XDG_RUNTIME_DIR", "SLURM_JOB_ID", "http_proxy",
                           "https_proxy", "no_proxy"}) {
    if (std::string value = Getenv(name); !value.empty()) environment[name] = std::move(value);
  }
  return environment;
}

// It is often $(cat FILE), which keeps the CR and the BOM of a file from Windows.
std::string WordFromEnvironment(const char* name) {
  return std::string(Trim(WithoutByteOrderMark(Getenv(name))));
}

}  // namespace

std::string TokenFromEnvironment() { return WordFromEnvironment("DSEC_TOKEN"); }

ClientOptions ClientOptions::FromEnvironment() {
  ClientOptions options{.url = WordFromEnvironment("DSEC_URL"),
                        .token = TokenFromEnvironment(),
                        .home = Home::FromEnvironment()};
  if (const Path file = Getenv("DSEC_CA"); !file.empty()) {
    options.trusted = Within("DSEC_CA", [&] { return ReadAll(OpenInput(file).get(), MiB(16)); });
    Within("DSEC_CA", [&] { TlsContext::ForClient(options.trusted + "\n"); });
  }
  return options;
}

std::optional<ServerUrl> ServerUrl::Parse(std::string_view url) {
  const bool is_secure = url.starts_with("https://");
  if (!is_secure && !url.starts_with("http://")) return std::nullopt;
  std::string authority(Split(url, '/').at(2));
  if (authority.empty() || Contains(authority, "@")) throw BadUrl();
  if (!Contains(authority, ":") || authority.ends_with(']'))
    authority += is_secure ? ":443" : ":80";
  return ServerUrl{HostAndPort::Parse(authority), is_secure};
}

std::string ServerUrl::Text() const {
  return (is_secure ? "https://" : "http://") + address.Text();
}

Transport::Transport(ClientOptions options)
    : options_(std::move(options)),
      server_(ServerUrl::Parse(options_.url)),
      socket_(server_ ? Path() : SocketOf(options_)) {
  if (server_ && server_->is_secure) tls_ = TlsContext::ForClient(options_.trusted);
}

HttpResponse Transport::Exchange(HttpRequest request) {
  Backoff backoff(20ms, 1s);
  for (int tries = 1;; ++tries) {
    try {
      return ExchangeOnce(request);
    } catch (const NoAnswer& silence) {
      if (silence.reach() == NoAnswer::Reach::kSent) {
        request.headers.erase(std::string(api::kFirstTryHeader));
        if (tries < kTries) continue;
      }
      if (!IsWorthAwaiting()) throw;
    }
    backoff.Sleep();
  }
}

HttpResponse Transport::ExchangeOnce(HttpRequest& request, Deadline deadline) {
  request.headers["host"] = server_ ? server_->address.Text() : "dsec";
  if (!options_.token.empty()) request.headers["authorization"] = "Bearer " + options_.token;
  std::optional<HttpConnection> connection = TakeIdle();
  if (!connection) connection = server_ ? Dial(*server_, deadline) : ConnectLocally();
  const int socket = connection->fd();
  std::unique_lock lock(mutex_);
  if (closed_) throw NoAnswer(NoAnswer::Reach::kUnconnected, "the connection was given up");
  busy_.insert(socket);
  const Defer leave([&] {
    if (!lock) lock.lock();
    busy_.erase(socket);
  });
  lock.unlock();
  try {
    HttpResponse response = connection->Exchange(request, deadline);
    lock.lock();
    has_answered_ = true;
    away_since_.reset();
    if (idle_.size() < options_.idle_connections && response.Header("connection") != "close") {
      idle_.push_back(std::move(*connection));
    }
    return response;
  } catch (const Error& error) {
    const Error placed = error.Within(
        fmt::format("the server at '{}'", server_ ? server_->Text() : socket_.native()));
    if (error.code() != Code::kUnavailable) throw Error(placed);
    Sever(socket);
    lock.lock();
    idle_.clear();  // They most likely broke together.
    throw NoAnswer(NoAnswer::Reach::kSent, placed.message());
  }
}

void Transport::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  idle_.clear();
  for (const int socket : busy_) Sever(socket);
}

// All callers share the patience, so that it runs out once and not for each in turn.
bool Transport::IsWorthAwaiting() {
  const std::lock_guard lock(mutex_);
  if (!away_since_) away_since_ = Clock::now();
  return has_answered_ && !closed_ && !IsCancelled() &&
         Clock::now() < *away_since_ + options_.patience;
}

std::optional<HttpConnection> Transport::TakeIdle() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return std::nullopt;
  HttpConnection connection = std::move(idle_.back());
  idle_.pop_back();
  return connection;
}

HttpConnection Transport::Dial(const ServerUrl& server, Deadline deadline) const {
  std::vector<Endpoint> endpoints;
  try {
    endpoints = ResolveEndpoint(server.address.Text());
  } catch (const Error& error) {
    throw NoAnswer(NoAnswer::Reach::kUnconnected, error.message());
  }
  for (const Endpoint& endpoint : endpoints) {
    if (auto stream = ConnectTcp(endpoint, std::min(deadline, After(kTimeToConnect)))) {
      return HttpConnection(
          std::move(*stream), kLargestHttpBody,
          tls_ ? std::optional(TlsSession::Connect(*tls_, server.address.host)) : std::nullopt);
    }
  }
  const auto reach =
      errno == ECONNREFUSED ? NoAnswer::Reach::kRefused : NoAnswer::Reach::kUnconnected;
  throw NoAnswer(reach, SystemError("connect to", server.address.Text()).message());
}

HttpConnection Transport::ConnectLocally() const {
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
  std::string_view complaint = Trim(result.output);
  Skip(complaint, "error: ");
  return std::string(complaint);
}

}  // namespace dsec
