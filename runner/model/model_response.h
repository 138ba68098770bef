// What one HTTP response of a model server means: a reply, or one kind of failure.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/net/web_client.h"
#include "runner/model/model_reply.h"
#include "runner/model/server_json.h"

namespace dsec::runner {

enum class ModelResponseKind : uint8_t {
  kReply,
  kContextOverflow,    // The conversation is longer than the server or the account allows.
  kFiltered,           // A content filter stopped the request.
  kMalformedToolCall,  // The server could not parse the tool call that the model wrote.
  kOutOfCredit,        // The account's balance is empty.
  kRejected,           // Any other client error: the request, the key or the URL is wrong.
  kBusy,               // A rate limit, an overloaded server, or a request that it aborted.
  kServerError,        // Any other server error, or a body that holds no reply.
  kNoResponse,         // The connection failed or broke off.
  kTimedOut,           // The time ran out before the server had answered.
};

struct ClassifiedModelResponse {
  ModelResponseKind kind = ModelResponseKind::kServerError;
  // What a kServerError means if it keeps happening. A single 500 that mentions the context may be
  // transient, so its message is trusted only after retries.
  std::optional<ModelResponseKind> if_repeated;
  bool is_rate_limit = false;  // For kBusy: fewer requests at once would help.
  ModelReply reply;
  std::string cause;  // For people: the status and the server's own message.
};

}  // namespace dsec::runner
