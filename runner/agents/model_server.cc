#include "runner/agents/model_server.h"

#include <fmt/format.h>

#include "base/backoff.h"
#include "base/child.h"

namespace dsec {
namespace {

constexpr int kMostFailures = 8;
constexpr Duration kFirstContactPatience = 2s;
constexpr Duration kProbeTimeout = 3s;
constexpr Duration kPromptAnswer = 500ms;
// Servers run without keys are given ones such as "EMPTY" or "x", which are ordinary words too.
constexpr size_t kShortestSecret = 8;

std::string ParseUrl(const Toml& value) {
  std::string url = value.String();
  while (url.ends_with('/')) url.pop_back();
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    throw value.Complaint("expected a URL", R"(as in "http://localhost:8000/v1")");
  }
  if (Split(url, '/').at(2).find('@') != std::string_view::npos) {
    throw value.Complaint("a password here would be stored with the job", "use api_key_env");
  }
  return url;
}

}  // namespace

ModelAccess ModelAccess::Of(const Toml& table) {
  ModelAccess access{.url = ParseUrl(table.Require("url"))};
  table.Read("api_key_env", access.api_key_env, &Toml::String);
  table.Read("request_timeout", access.request_timeout, &Toml::Time);
  table.Read("pause_after", access.pause_after, &Toml::Time);
  table.Read("give_up_after", access.give_up_after, &Toml::Time);
  return access;
}

ModelServer::ModelServer(ModelAccess access, AgentSetting setting)
    : access_(std::move(access)),
      setting_(std::move(setting)),
      has_replied_(setting_.model_has_answered),
      blank_{.headers = {"Content-Type: application/json"}, .connect_timeout = 5s} {
  if (access_.api_key_env.empty()) return;
  key_ = Trim(Getenv(access_.api_key_env.c_str()));
  if (key_.empty() || key_.find_first_of("\r\n") != std::string::npos) {
    // What is no variable's name may be the key itself, and is not repeated.
    const bool is_name = access_.api_key_env.find_first_not_of(
                             "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == std::string::npos;
    throw Error(Code::kInvalid,
                fmt::format("agent.api_key_env: the variable {} holds no key",
                            is_name ? access_.api_key_env : "that it names"),
                "give the name of an environment variable, and export the key in it");
  }
  blank_.headers.push_back("Authorization: Bearer " + key_);
}

Answer ModelServer::Ask(const ModelCall& call, const Consultation& consultation) {
  Delivery delivery = Deliver(call, consultation);
  Reading& reading = delivery.reading;
  switch (reading.kind) {
    case Reading::Kind::kReply:
      return {.outcome = std::move(reading.reply), .charged = delivery.charged};
    case Reading::Kind::kAway:
      return {.outcome = Ending::kTimeout};
    case Reading::Kind::kOverflow:
      if (consultation.step == 1) NotePromptOverflow(reading.cause);
      return {.outcome = Ending::kContextOverflow};
    case Reading::Kind::kMisconfigured:
      throw Halted("refuses this job: " + reading.cause,
                   "check agent.url, agent.model, agent.tools and the key");
    case Reading::Kind::kRefused:
      throw Unscorable("the model server refused the request: " + reading.cause);
    default:
      throw Unscorable("the model server keeps failing: " + reading.cause);
  }
}

Delivery ModelServer::Deliver(const ModelCall& call, const Consultation& consultation) {
  // Before any request, behind which a server that takes one at a time would keep it waiting.
  if (const Deadline start = Clock::now();
      !setting_.model_has_answered && Probe() == Presence::kSilent) {
    away_since_ = away_since_.value_or(start);
  }
  Backoff backoff(200ms, 8s);
  for (int failures = 0;;) {
    Exchange exchange = Post(call, consultation);
    if (!exchange.response) return {.reading = {.kind = Reading::Kind::kAway}};
    WebResponse& response = *exchange.response;
    response.body = Redacted(response.body);
    if (response.status != 0) setting_.model_has_answered = true;

    Reading reading = ReadResponse(response);
    if (reading.kind == Reading::Kind::kReply) {
      has_replied_ = true;
      NoteBack();
    }
    const bool may_pass = reading.kind == Reading::Kind::kAway ||
                          (reading.kind == Reading::Kind::kFailed && ++failures < kMostFailures);
    if (!may_pass || exchange.has_streamed) {
      return {std::move(response), std::move(reading), exchange.charged, exchange.has_streamed};
    }
    // In slices, so that a long Retry-After does not put off the pause.
    for (const Deadline end = After(std::max(backoff.Next(), response.retry_after));
         Clock::now() < end;) {
      NoteAway(reading.cause, consultation);
      SleepFor(std::min<Duration>(end - Clock::now(), 1s));
    }
  }
}

// A server may echo the key, and what it says is stored, shown and relayed.
std::string ModelServer::Redacted(std::string_view text) const {
  return key_.size() >= kShortestSecret ? Replace(text, key_, "[key]") : std::string(text);
}

// A slow model uses up the rollout's time; a server that hangs must not. A probe tells them apart:
// only a stretch at both ends of which the server was prompt is charged.
ModelServer::Exchange ModelServer::Post(const ModelCall& call, const Consultation& consultation) {
  WebRequest post = blank_;
  post.url = access_.url + std::string(call.route);
  post.body = call.body;
  post.timeout = access_.request_timeout;
  Exchange exchange;
  std::string unfinished_line;
  if (call.on_lines) {
    post.on_body = [&](std::string_view piece) {
      const size_t end = (unfinished_line += piece).rfind('\n') + 1;
      if (end == 0) return;
      exchange.has_streamed = true;
      call.on_lines(Redacted(unfinished_line.substr(0, end)));
      unfinished_line.erase(0, end);
    };
  }
  bool has_ended = false;
  Condition answered;
  FiberGroup fetching;
  fetching.Spawn([&] {
    const Defer announce([&] {
      has_ended = true;
      answered.NotifyAll();
    });
    exchange.response = web_.Fetch(post);
  });
  Presence before = Presence::kPrompt;
  const auto has_answer = [&] { return has_ended; };
  // Until the server has shown that it can reply at all, nothing proves that it is merely slow.
  while (!has_answer() && (exchange.charged < consultation.time_left || !has_replied_)) {
    const Deadline start = Clock::now();
    const Duration patience =
        setting_.model_has_answered ? access_.pause_after : kFirstContactPatience;
    const Duration left = consultation.time_left - exchange.charged;
    const Duration slice = left > 0s ? std::min(patience, left) : patience;
    const bool came = answered.Await(has_answer, start + slice);
    const Duration waited = Clock::now() - start;
    const Presence now = came ? Presence::kPrompt : Probe();
    if (std::exchange(before, now) == Presence::kPrompt && now == Presence::kPrompt) {
      exchange.charged += waited;
    }
    if (now == Presence::kSilent && !has_answer()) {
      away_since_ = away_since_.value_or(start);
      NoteAway("it does not respond", consultation);
    }
  }
  if (has_ended) fetching.Join();
  return exchange;
}

// One probe serves all who asked before it began.
ModelServer::Presence ModelServer::Probe() {
  const Deadline asked = Clock::now();
  const auto turn = probing_.Take();
  if (probed_ > asked) return presence_;
  probed_ = Clock::now();
  WebRequest probe = blank_;
  probe.url = access_.url + "/models";
  probe.timeout = kProbeTimeout;
  if (web_.Fetch(probe).status == 0) return presence_ = Presence::kSilent;
  setting_.model_has_answered = true;
  return presence_ = Clock::now() - probed_ < kPromptAnswer ? Presence::kPrompt : Presence::kSlow;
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

// The agent has not yet said a word, so the manifest may be at fault.
void ModelServer::NotePromptOverflow(const std::string& cause) {
  if (cause.find("max_tokens") != std::string::npos &&
      cause.find("too large") != std::string::npos) {
    throw Unscorable("agent.params leaves no room for the prompt: " + cause);
  }
  if (!std::exchange(told_of_overflow_, true)) {
    setting_.notify("warning: a task's prompt alone overflows the model's context: " + cause);
  }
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
