// Reads a model server's HTTP response as either a reply or one kind of failure, for the protocols.
// This looks at one response only. ModelServer decides how far a failure reaches.

#pragma once

#include <nlohmann/json.hpp>

#include "runner/model/model_response.h"

namespace dsec::runner {

// The body of a response with status 200.
struct ParsedResponse {
  Json body;            // In the API's own form. A stream is joined into one object.
  Json as_chat;         // The same as a chat completion. Null if `body` is one, or is an error.
  Json provider_state;  // As in ModelReply, or null.
};

// `parse` throws a std::exception if the text is not a response of its API.
ClassifiedModelResponse ReadModelResponse(const WebResponse& response,
                                          ParsedResponse (*parse)(std::string_view text));

// Null if the chat completion has none.
const Json& FirstChoice(const Json& completion);

}  // namespace dsec::runner
