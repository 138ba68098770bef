#include "sdk/token_listener.h"

#include <fmt/format.h>

#include "base/defer.h"
#include "base/tcp.h"
#include "sdk/serve.h"

namespace dsec {
namespace {

// A stranger is a connection that has not shown the token yet.
constexpr Duration kTimeForStranger = 10s;
constexpr int kMostStrangers = 256;

std::string RequireToken(std::string token) {
  if (token.empty()) {
    throw Error(Code::kInvalid, "--listen needs a token",
                "export DSEC_TOKEN=$(openssl rand -hex 16), and give it to the clients");
  }
  if (token.find_first_of(" \t\r\n\f\v") != std::string::npos) {
    throw Error(Code::kInvalid, "DSEC_TOKEN has a blank in it, so no client could send it");
  }
  return token;
}

Stream ListenAt(const std::string& address) {
  try {
    return ListenTcp(ResolveEndpoint(address).front());
  } catch (const Error& error) {
    throw Error(Code::kInvalid, "--listen: " + error.message());
  }
}

// Empty if `request` carries `token`. Otherwise, the refusal.
std::optional<HttpResponse> DemandToken(const HttpRequest& request, const std::string& token) {
  const std::string header = request.Header("authorization");
  const std::vector<std::string_view> words = Words(header);
  std::string given(words.size() == 2 ? words[1] : "");
  if (words.size() == 2 && Lower(words[0]) == "basic") {
    BestEffort([&] { given = DecodeBase64(given); });
    given.erase(0, given.find(':') + 1);
  }
  // By their digests, so that the time which this takes tells nothing of the token.
  if (!given.empty() && DigestOf(given) == DigestOf(token)) return std::nullopt;
  HttpResponse refusal = FailureResponse(
      {Code::kForbidden, given.empty() ? "the request has no token" : "the token is wrong",
       "send the server's DSEC_TOKEN, as in: Authorization: Bearer TOKEN"});
  refusal.status = 401;
  refusal.headers["www-authenticate"] = "Bearer";
  return refusal;
}

}  // namespace

TokenListener::TokenListener(const std::string& address, std::string token)
    : token_(RequireToken(std::move(token))), listener_(ListenAt(address)) {}

std::string TokenListener::url() const {
  const Endpoint bound = Endpoint::OfSocket(listener_.fd());
  return fmt::format(fmt::runtime(bound.address.is_v4() ? "http://{}:{}" : "http://[{}]:{}"),
                     bound.address.Text(), bound.port);
}

bool TokenListener::is_on_loopback() const {
  return Endpoint::OfSocket(listener_.fd()).address.is_loopback();
}

void TokenListener::Serve(const Answer& answer, Bytes largest_body) {
  FiberGroup clients;
  for (;;) {
    // Further connections wait in the kernel's backlog, where they cost us no descriptor.
    fewer_strangers_.Await([&] { return strangers_ < kMostStrangers; });
    const auto client = std::make_shared<HttpConnection>(Accept(listener_), largest_body);
    ++strangers_;
    clients.Spawn([this, client, &answer] { ServeClient(*client, answer); });
  }
}

void TokenListener::ServeClient(HttpConnection& client, const Answer& answer) {
  bool is_stranger = true;
  const auto stop_counting = [&] {
    if (!std::exchange(is_stranger, false)) return;
    --strangers_;
    fewer_strangers_.NotifyAll();
  };
  const Defer leave(stop_counting);
  const auto screen = [&](const HttpRequest& head) {
    std::optional<HttpResponse> refusal = DemandToken(head, token_);
    if (!refusal) stop_counting();
    return refusal;
  };
  client.Serve(answer, FailureResponse, screen, After(kTimeForStranger));
}

}  // namespace dsec
