#include "runner/agents/model_server.h"

#include <fmt/format.h>

#include "base/backoff.h"
#include "base/child.h"

namespace dsec {
namespace {

constexpr int kMostFailures = 8;
constexpr Duration kFirstContactPatience = 2s;
constexpr Duration kProbeTimeout = 3s;
// Servers run without keys are given ones such as "EMPTY" or "x", which are ordinary words too.
constexpr size_t kShortestSecret = 8;

}  // namespace

ModelServer::ModelServer(ModelAccess access, AgentSetting setting)
    : access_(std::move(access)),
      setting_(std::move(setting)),
      blank_{.headers = {"Content-Type: application/json"}, .connect_timeout = 5s} {
  if (access_.api_key_env.empty()) return;
  key_ = Trim(Getenv(access_.api_key_env.c_str()));
  if (key_.empty() || key_.find_first_of("\r\n") != std::string::npos) {
    throw Error(Code::kInvalid, "agent.api_key_env: the variable that it names holds no key",
                "give the name of an environment variable, and export the key in it");
  }
  blank_.headers.push_back("Authorization: Bearer " + key_);
}

Answer ModelServer::Ask(const std::string& request, const Consultation& consultation) {
  Backoff backoff(200ms, 8s);
  for (int failures = 0;;) {
    Exchange exchange = Post(request, consultation);
    if (!exchange.response) return {.outcome = Ending::kTimeout};
    WebResponse& response = *exchange.response;
    // A server may echo the key, and what it says is stored and shown.
    if (key_.size() >= kShortestSecret) response.body = Replace(response.body, key_, "[key]");
    if (response.status != 0) setting_.model_has_answered = true;

    Reading reading = ReadResponse(response);
    switch (reading.kind) {
      case Reading::Kind::kReply:
        NoteBack();
        return {.outcome = std::move(reading.reply), .charged = exchange.charged};
      case Reading::Kind::kOverflow:
        return {.outcome = Ending::kContextOverflow};
      case Reading::Kind::kMisconfigured:
        throw Halted("refuses this job: " + reading.cause,
                     "check agent.url, agent.model, agent.tools and the key");
      case Reading::Kind::kRefused:
        throw Unscorable("the model server refused the request: " + reading.cause);
      case Reading::Kind::kFailed:
        if (++failures == kMostFailures)
          throw Unscorable("the model server keeps failing: " + reading.cause);
        break;
      case Reading::Kind::kAway:
        break;
    }
    // In slices, so that a long Retry-After does not put off the pause.
    for (const Deadline end = After(std::max(backoff.Next(), response.retry_after));
         Clock::now() < end;) {
      NoteAway(reading.cause, consultation);
      SleepFor(std::min<Duration>(end - Clock::now(), 1s));
    }
  }
}

// A slow model uses up the rollout's time; a server that hangs must not. A probe tells them apart.
ModelServer::Exchange ModelServer::Post(const std::string& request,
                                        const Consultation& consultation) {
  WebRequest post = blank_;
  post.url = access_.url + "/chat/completions";
  post.body = request;
  post.timeout = access_.request_timeout;
  Exchange exchange;
  Condition answered;
  FiberGroup fetching;
  fetching.Spawn([&] {
    exchange.response = web_.Fetch(post);
    answered.NotifyAll();
  });
  const auto has_answer = [&] { return exchange.response.has_value(); };
  while (!has_answer() && exchange.charged < consultation.time_left) {
    const Deadline start = Clock::now();
    const Duration patience =
        setting_.model_has_answered ? access_.pause_after : kFirstContactPatience;
    const Duration slice = std::min(patience, consultation.time_left - exchange.charged);
    if (answered.Await(has_answer, start + slice) || Responds()) {
      exchange.charged += Clock::now() - start;
    } else if (!has_answer()) {
      away_since_ = away_since_.value_or(start);
      NoteAway("it does not respond", consultation);
    }
  }
  return exchange;
}

bool ModelServer::Responds() {
  const auto turn = probing_.Take();
  if (Clock::now() < probed_ + 1s) return responded_;
  WebRequest probe = blank_;
  probe.url = access_.url + "/models";
  probe.timeout = kProbeTimeout;
  responded_ = web_.Fetch(probe).status != 0;
  probed_ = Clock::now();
  if (responded_) setting_.model_has_answered = true;
  return responded_;
}

void ModelServer::NoteAway(const std::string& cause, const Consultation& consultation) {
  away_since_ = away_since_.value_or(Clock::now());
  const Duration away = Clock::now() - *away_since_;
  if (!setting_.model_has_answered && away > kFirstContactPatience) {
    throw Halted("has never answered: " + cause, "check agent.url, and that the server is up");
  }
  if (away > access_.give_up_after) {
    throw Halted(fmt::format("has been away for {}: {}", Format(away), cause), "");
  }
  if (away < access_.pause_after || !setting_.model_has_answered) return;
  if (!std::exchange(announced_, true)) {
    setting_.notify(
        fmt::format("the model server is away ({}); pausing sandboxes and waiting for it", cause));
  }
  consultation.on_long_wait();
}

void ModelServer::NoteBack() {
  if (std::exchange(announced_, false)) {
    setting_.notify("the model server is back after " +
                    Format(Clock::now() - away_since_.value_or(Clock::now())));
  }
  away_since_.reset();
}

Halt ModelServer::Halted(const std::string& problem, std::string hint) const {
  return Halt({Code::kUnavailable, fmt::format("the model server at {} {}", access_.url, problem),
               std::move(hint)});
}

}  // namespace dsec
