#include "runner/agents/request_translator.h"

#include <algorithm>

#include <fmt/format.h>

#include "runner/model/protocols/protocols.h"

namespace dsec::runner {
namespace {

// Identifies a turn of the model by what every API and every program preserves.
Digest KeyOfTurn(const Json& message) {
  std::string key(Trim(TextOfContent(MemberAt(message, {"content"}), "")));
  for (const Json& call : MemberAt(message, {"tool_calls"})) {
    key += '\0' + TextAt(call, {"id"}) + '\0' + TextAt(call, {"function", "name"});
  }
  return DigestOf(key);
}

// Chat has two names for the token limit, and a server that gets both may follow either.
void ApplySettings(const Json& settings, Json& request) {
  if (settings.contains("max_tokens") || settings.contains("max_completion_tokens")) {
    request.erase("max_tokens");
    request.erase("max_completion_tokens");
  }
  request.update(settings);
}

// Leaves alone what the program has sent, and its choice of whether to send reasoning.
void AddMissingMembers(const Json& recorded, Json& sent) {
  if (!sent.is_object()) return;
  for (const auto& [key, value] : recorded.items()) {
    const bool is_reasoning = key == "reasoning" || key == "reasoning_content";
    if (!is_reasoning && key != "content" && !sent.contains(key)) sent[key] = value;
  }
}

bool IsNestedDeeperThan(const Json& json, int depth) {
  if (!json.is_structured()) return false;
  return depth == 0 || std::ranges::any_of(json, [&](const Json& member) {
           return IsNestedDeeperThan(member, depth - 1);
         });
}

template <class Translation>
Json TranslateOrRefuse(const Translation& translation) {
  try {
    return translation();
  } catch (const Json::exception& failure) {
    throw Error(Code::kInvalid, fmt::format("the request is malformed: {:.200}", failure.what()));
  }
}

}  // namespace

ProgramModelRequest ProgramModelRequest::Parse(const ModelProtocol& protocol,
                                               std::string_view text) {
  Json body = ParseObjectOrNull(text);
  if (body.is_null()) throw Error(Code::kInvalid, "the request is not a JSON object");
  // A step's record puts the messages a few levels deeper, and must stay within the parser's limit.
  constexpr int kDeepestRequest = 90;
  if (IsNestedDeeperThan(body, kDeepestRequest)) {
    throw Error(Code::kInvalid, "the request is nested too deeply");
  }
  Json chat = TranslateOrRefuse([&] {
    protocol.RemoveHostedTools(body);
    return protocol.RequestToChat(body);
  });
  if (!MemberAt(chat, {"messages"}).is_array()) chat["messages"] = Json::array();
  return {protocol, std::move(body), std::move(chat)};
}

ModelServerRequest RequestTranslator::Translate(const ProgramModelRequest& request,
                                                const ReplyOfStep& reply_of_step) {
  const ModelProtocol& server = *model_.protocol;
  const bool is_base_model_request = &request.protocol == &CompletionsProtocol();
  const bool is_chat_server = &server == &ChatCompletionsProtocol();
  Json settings = ParseJson(model_.settings);
  if (&request.protocol == &server || (is_base_model_request && is_chat_server)) {
    // A chat stream has token counts only on request, and the program may not expect them.
    const bool lacks_counts = is_chat_server && Streams(request.body) &&
                              MemberAt(request.body, {"stream_options", "include_usage"}) != true;
    const bool adds_counts = lacks_counts && model_.cost.prices.has_value();
    settings.erase("stream");
    if (!Streams(request.body) || model_.streams) settings.erase("stream_options");
    if (adds_counts) settings["stream_options"] = {{"include_usage", true}};
    Json body = request.body;
    if (is_chat_server && MemberAt(body, {"messages"}).is_array()) {
      RestoreDroppedSignatures(body["messages"], reply_of_step);
    }
    ApplySettings(settings, body);
    return {request.protocol, Dump(body), !adds_counts};
  }
  if (is_base_model_request) {
    throw Error(Code::kInvalid, "the job's model server has no API for base models");
  }
  for (const char* key : {"previous_response_id", "conversation"}) {
    if (MemberAt(request.body, {key}).is_null()) continue;
    throw Error(Code::kInvalid, fmt::format("'{}' needs a model server with the Responses API; "
                                            "send the whole conversation instead",
                                            key));
  }
  Json body = TranslateOrRefuse([&] {
    Json chat = request.chat;
    RestoreProviderState(chat["messages"], reply_of_step);
    return server.RequestFromChat(std::move(chat));
  });
  ApplySettings(settings, body);
  return {server, Dump(body)};
}

void RequestTranslator::ReadNewTurns(const ReplyOfStep& reply_of_step) {
  while (const std::optional<ModelReply> reply = reply_of_step(known_steps_ + 1)) {
    ++known_steps_;
    if (!reply->reasoning && !reply->provider_state) continue;
    const Json turn = ChatMessageOf(*reply);
    turns_[KeyOfTurn(turn)] = Dump(turn);
  }
}

// Signatures are no standard part of chat, so a program may drop them, as opencode does.
void RequestTranslator::RestoreDroppedSignatures(Json& messages, const ReplyOfStep& reply_of_step) {
  ReadNewTurns(reply_of_step);
  for (Json& message : messages) {
    if (MemberAt(message, {"role"}) != "assistant") continue;
    const auto found = turns_.find(KeyOfTurn(message));
    if (found == turns_.end()) continue;
    const Json turn = ParseJson(found->second);
    AddMissingMembers(turn, message);
    const Json& calls = MemberAt(turn, {"tool_calls"});
    if (!MemberAt(message, {"tool_calls"}).is_array()) continue;
    for (size_t i = 0; i < std::min(calls.size(), message["tool_calls"].size()); ++i) {
      AddMissingMembers(calls[i], message["tool_calls"][i]);
    }
  }
}

// The program's API has no place for the server's signatures, so they come from the record.
void RequestTranslator::RestoreProviderState(Json& messages, const ReplyOfStep& reply_of_step) {
  ReadNewTurns(reply_of_step);
  for (Json& message : messages) {
    if (MemberAt(message, {"role"}) != "assistant") continue;
    // State that the program made up could offer the server's own tools.
    for (const char* key : {"reasoning_content", "provider_state"}) message.erase(key);
    if (const auto turn = turns_.find(KeyOfTurn(message)); turn != turns_.end()) {
      message = ParseJson(turn->second);
    } else if (message.contains("tool_calls")) {
      for (Json& call : message["tool_calls"]) {
        call["function"]["arguments"] = ObjectOrEmpty(TextAt(call, {"function", "arguments"}));
      }
    }
  }
}

}  // namespace dsec::runner
