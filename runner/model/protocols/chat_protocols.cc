// OpenAI's chat completions API, and its completions API for base models.

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "runner/model/protocols/chat_stream.h"
#include "runner/model/protocols/event_stream.h"
#include "runner/model/protocols/protocols.h"
#include "runner/model/response_parser.h"

namespace dsec::runner {
namespace {

// The members that providers need to have back, such as Gemini's thought signatures and
// OpenRouter's reasoning. Others are not echoed, since a strict server could refuse them.
Json MembersToSendBack(const Json& object) {
  Json members = Json::object();
  for (const char* key : {"reasoning_details", "thinking_blocks", "extra_content",
                          "thought_signature", "reasoning_opaque", "encrypted_content"}) {
    CopyMember(object, key, members);
  }
  return members;
}

ParsedResponse ParseChatResponse(std::string_view text) {
  ParsedResponse parsed{.body = IsEventStream(text) ? JoinChatStream(text) : ParseServerJson(text)};
  const Json& message = MemberAt(FirstChoice(parsed.body), {"message"});
  Json state = MembersToSendBack(message);
  Json of_calls = Json::array();
  for (const Json& call : MemberAt(message, {"tool_calls"})) {
    of_calls.push_back(MembersToSendBack(call));
  }
  if (!std::ranges::all_of(of_calls, &Json::empty)) state["tool_calls"] = std::move(of_calls);
  if (!state.empty()) parsed.provider_state = {{"chat", std::move(state)}};
  return parsed;
}

std::string FinishSettings(Json json, const ModelRequestSettings& settings) {
  if (settings.streams) {
    json.update({{"stream", true}, {"stream_options", {{"include_usage", true}}}});
  }
  json.update(ParseJson(settings.params));
  return Dump(json);
}

// What the two APIs share.
class OpenAiProtocol : public ModelProtocol {
 public:
  void RemoveHostedTools(Json& request) const final {
    // The last three are OpenRouter's, xAI's and Alibaba's names for a web search.
    for (const char* key :
         {"web_search_options", "plugins", "search_parameters", "enable_search"}) {
      request.erase(key);
    }
    KeepTools(request, [](const Json& tool) {
      return tool.contains("function") || MemberAt(tool, {"type"}) == "custom";
    });
  }

  [[nodiscard]] ClassifiedModelResponse ReadResponse(const WebResponse& response) const final {
    return ReadModelResponse(response, ParseChatResponse);
  }

  [[nodiscard]] bool StreamStartsReply(std::string_view lines) const final {
    const std::vector<std::string_view> data = DataOfEvents(lines);
    return !data.empty() && MemberAt(ParseObjectOrNull(data.front()), {"error"}).is_null();
  }

  [[nodiscard]] bool StreamEndsReply(std::string_view lines) const final {
    return Contains(lines, "data: [DONE]");
  }

  [[nodiscard]] std::string FormatResponse(const ModelReply& reply,
                                           const Json& request) const final {
    return FormatChatResponse(reply, TextAt(request, {"model"}), Streams(request));
  }
};

class ChatCompletions final : public OpenAiProtocol {
 public:
  [[nodiscard]] std::string_view route() const override { return "/chat/completions"; }

  [[nodiscard]] std::string EncodeSettings(const ModelRequestSettings& settings) const override {
    Json json = {{"model", settings.model}};
    if (!settings.tools.empty()) json["tools"] = ParseJson(settings.tools);
    if (settings.with_token_ids) {
      json.update({{"return_token_ids", true}, {"logprobs", true}, {"top_logprobs", 0}});
    }
    return FinishSettings(std::move(json), settings);
  }

  [[nodiscard]] std::string Request(std::string_view messages,
                                    std::string_view settings) const override {
    return fmt::format(R"({{"messages":[{}],{})", messages, settings.substr(1));
  }

  [[nodiscard]] Json RequestFromChat(Json chat) const override { return chat; }
  [[nodiscard]] Json RequestToChat(const Json& request) const override { return request; }
};

class PlainCompletions final : public OpenAiProtocol {
 public:
  [[nodiscard]] std::string_view route() const override { return "/completions"; }

  // This API stops after 16 tokens unless told otherwise, and takes at most four stop strings.
  [[nodiscard]] std::string EncodeSettings(const ModelRequestSettings& settings) const override {
    Json json = {{"model", settings.model}};
    if (settings.with_token_ids) json.update({{"return_token_ids", true}, {"logprobs", 0}});
    json["max_tokens"] = 1024;
    for (size_t i = 0; i < std::min<size_t>(settings.stop.size(), 4); ++i) {
      json["stop"].push_back(settings.stop[i]);
    }
    return FinishSettings(std::move(json), settings);
  }

  // Not every server has the default token limit, without which a probe could run for long.
  [[nodiscard]] Json RequestFromChat(Json chat) const override {
    std::string prompt;
    for (const Json& message : MemberAt(chat, {"messages"})) prompt += TextAt(message, {"content"});
    return {{"prompt", prompt}, {"max_tokens", 16}};
  }

  [[nodiscard]] Json RequestToChat(const Json& request) const override {
    Json chat = request;
    chat.erase("prompt");
    chat["messages"] =
        Json::array({{{"role", "user"}, {"content", MemberAt(request, {"prompt"})}}});
    return chat;
  }
};

}  // namespace

const ModelProtocol& ChatCompletionsProtocol() {
  static const ChatCompletions kProtocol;
  return kProtocol;
}

const ModelProtocol& CompletionsProtocol() {
  static const PlainCompletions kProtocol;
  return kProtocol;
}

}  // namespace dsec::runner
