#include "runner/agents/model_relay.h"

#include <nlohmann/json.hpp>

#include "runner/agents/chat_stream.h"

namespace dsec {
namespace {

constexpr const char* kEventStream = "text/event-stream";

CallAnswer ErrorAnswer(int status, const std::string& message) {
  return {.status = status,
          .data = Dump({{"error", {{"message", message}, {"type", "invalid_request_error"}}}})};
}

bool Streams(const Json& request) {
  const auto stream = request.find("stream");
  return stream != request.end() && *stream == true;
}

}  // namespace

void ModelRelay::Serve(const ProgramCall& call) {
  const std::string path = call.request.target.substr(0, call.request.target.find('?'));
  const std::string asked = call.request.method + " " + path;
  Json request;
  BestEffort([&] { request = ParseJson(call.request.body); });
  if (asked == "GET /v1/models") {
    const Json model = {{"id", model_}, {"object", "model"}, {"created", 0}, {"owned_by", "dsec"}};
    call.answer(
        {.status = 200, .data = Dump({{"object", "list"}, {"data", Json::array({model})}})});
  } else if (asked != "POST /v1/chat/completions" && asked != "POST /v1/completions") {
    // The key may open much more than a model.
    call.answer(ErrorAnswer(404, "dsec relays only /v1/chat/completions and /v1/completions"));
  } else if (!request.is_object()) {
    call.answer(ErrorAnswer(400, "the request is no JSON object"));
  } else if (call.recorded) {
    call.answer({.status = 200,
                 .content_type = Streams(request) ? kEventStream : "application/json",
                 .data = AsResponse(*call.recorded, model_, Streams(request))});
  } else if (call.consultation.step > max_steps_) {
    ending_ = Ending::kMaxSteps;
    call.answer(ErrorAnswer(400, "the rollout has used all of its steps"));
  } else {
    request.update(ParseJson(settings_));
    Forward(call, std::string_view(path).substr(3), request);
  }
}

void ModelRelay::Forward(const ProgramCall& call, std::string_view route, const Json& request) {
  ModelCall outgoing{.route = route, .body = Dump(request)};
  std::optional<int> status = 200;  // Until it has been sent.
  size_t passed_on = 0;
  bool is_ending = false;
  if (Streams(request)) {
    outgoing.on_lines = [&](std::string_view lines) {
      // The end waits until the reply is recorded.
      is_ending = is_ending || Contains(lines, "data: [DONE]");
      if (is_ending) return;
      passed_on += lines.size();
      call.answer({.status = std::exchange(status, std::nullopt),
                   .content_type = kEventStream,
                   .data = std::string(lines),
                   .last = false});
    };
  }
  Delivery delivery = server_.Deliver(outgoing, call.consultation);
  if (delivery.reading.kind != Reading::Kind::kReply) {
    if (delivery.response.status == 0) broken_ = delivery.reading.cause;
    PassOnFailure(call, delivery);
    return;
  }
  broken_.reset();
  if (ending_ == Ending::kContextOverflow) ending_.reset();
  delivery.reading.reply.request = Summarize(call, request);
  call.record(std::move(delivery.reading.reply), delivery.charged);
  const std::string& body = delivery.response.body;
  call.answer({.status = status,
               .content_type = IsEventStream(body) ? kEventStream : "application/json",
               .data = body.substr(std::min(passed_on, body.size()))});
}

// The program writes its own requests, so one that fails is its own doing, as long as a plain one
// works.
void ModelRelay::PassOnFailure(const ProgramCall& call, const Delivery& delivery) {
  const Reading::Kind kind = delivery.reading.kind;
  if (kind == Reading::Kind::kOverflow) ending_ = Ending::kContextOverflow;
  if (kind == Reading::Kind::kMisconfigured || kind == Reading::Kind::kFailed) {
    Json plain = {{"messages", Json::array({{{"role", "user"}, {"content", "Hello"}}})}};
    plain.update(ParseJson(settings_));
    plain["max_tokens"] = 1;
    server_.Ask({.body = Dump(plain)}, call.consultation);
  }
  const int status = delivery.response.status;
  // After a stream has begun, any status breaks it off.
  call.answer(status >= 400 ? CallAnswer{.status = status, .data = delivery.response.body}
                            : ErrorAnswer(502, delivery.reading.cause));
}

// Each request repeats the conversation, which is kept only once.
RelayedRequest ModelRelay::Summarize(const ProgramCall& call, const Json& request) {
  Json messages = request.value("messages", Json());
  if (!messages.is_array()) {
    messages = Json::array({{{"role", "user"}, {"content", request.value("prompt", Json())}}});
  }
  std::vector<Digest> digests;
  for (const Json& message : messages) digests.push_back(DigestOf(Dump(message)));
  const int64_t repeated = std::ranges::mismatch(digests, messages_).in1 - digests.begin();
  messages.erase(messages.begin(), messages.begin() + repeated);
  messages_ = std::move(digests);
  return {.call = call.request.call, .repeated = repeated, .messages = {Dump(messages)}};
}

std::optional<Ending> ModelRelay::Conclude() const {
  if (broken_) {
    throw Unscorable("the model server broke off a reply, and the agent gave up: " + *broken_);
  }
  return ending_;
}

}  // namespace dsec
