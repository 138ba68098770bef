// OpenAI's Responses API: its responses and streams. responses_request.cc has its requests.

#include <algorithm>

#include "runner/model/protocols/event_stream.h"
#include "runner/model/protocols/protocols.h"
#include "runner/model/protocols/responses_request.h"
#include "runner/model/response_parser.h"

namespace dsec::runner {
namespace {

// Returns the response, or the error that ended the stream.
Json JoinResponsesStream(std::string_view stream) {
  Json items = Json::array();
  for (const std::string_view data : DataOfEvents(stream)) {
    if (data == "[DONE]") break;
    Json event = ParseServerJson(data);
    const std::string type = TextAt(event, {"type"});
    if (event.contains("error")) return event;
    if (type == "error") return {{"error", std::move(event)}};
    if (type == "response.output_item.done") items.push_back(std::move(event.at("item")));
    if (type == "response.completed" || type == "response.incomplete" ||
        type == "response.failed") {
      Json response = std::move(event.at("response"));
      // Some servers do not repeat the items at the end.
      if (MemberAt(response, {"output"}).empty()) response["output"] = std::move(items);
      return response;
    }
  }
  throw Error(Code::kUnavailable, "the stream is unfinished");
}

std::string FinishReasonOfResponse(const Json& response, const Json& message) {
  const std::string status = TextAt(response, {"status"});
  if (status == "incomplete") {
    const bool is_filtered =
        MemberAt(response, {"incomplete_details", "reason"}) == "content_filter";
    return is_filtered ? "content_filter" : "length";
  }
  if (!status.empty() && status != "completed") return "error: " + status;
  return message.contains("tool_calls") ? "tool_calls" : "stop";
}

// Whether the reply's text and tool calls say all that the item does.
bool IsPlainItem(const Json& item) {
  const Json& type = MemberAt(item, {"type"});
  return (type == "message" || type == "function_call") && MemberAt(item, {"phase"}).is_null() &&
         MemberAt(item, {"namespace"}).is_null();
}

ParsedResponse ParseResponsesResponse(std::string_view text) {
  ParsedResponse parsed{.body = IsEventStream(text) ? JoinResponsesStream(text)
                                                    : ParseServerJson(text)};
  if (!MemberAt(parsed.body, {"error"}).is_null()) return parsed;
  // These repeat the request in every response.
  for (const char* key : {"instructions", "tools"}) parsed.body.erase(key);
  const Json& items = MemberAt(parsed.body, {"output"});
  if (!items.is_array()) throw Error(Code::kInvalid, "'output' is missing or not a list");
  ChatMessageList messages;
  messages.AddAssistantText("");
  for (const Json& item : items) AddResponsesItem(item, messages);
  Json message = std::move(messages).Finish().at(0);
  for (const Json& item : items) {
    for (const Json& part : MemberAt(item, {"content"})) CopyMember(part, "refusal", message);
  }
  const Json& usage = MemberAt(parsed.body, {"usage"});
  const Json counts = {{"prompt_tokens", MemberAt(usage, {"input_tokens"})},
                       {"completion_tokens", MemberAt(usage, {"output_tokens"})},
                       {"prompt_tokens_details", MemberAt(usage, {"input_tokens_details"})},
                       {"completion_tokens_details", MemberAt(usage, {"output_tokens_details"})}};
  parsed.as_chat = ChatCompletion(message, FinishReasonOfResponse(parsed.body, message), counts);
  if (!std::ranges::all_of(items, IsPlainItem)) parsed.provider_state = {{"responses", items}};
  return parsed;
}

// Gives the call the kind and the namespace of the tool that the request offered.
Json ItemOfCall(const ToolCall& call, const Json& request) {
  Json item = {{"type", "function_call"}, {"id", "fc_" + RandomHex(24)}, {"call_id", call.id},
               {"name", call.name},       {"arguments", call.arguments}, {"status", "completed"}};
  for (const auto& [name, tool] : ToolsByChatName(request)) {
    if (name != call.name) continue;
    CopyMember(tool, "name", item);
    CopyMember(tool, "namespace", item);
    if (tool["type"] != "custom") continue;
    const Json arguments = ParseObjectOrNull(call.arguments);
    item.erase("arguments");
    item.update(
        {{"type", "custom_tool_call"},
         {"id", "ctc_" + RandomHex(24)},
         {"input", arguments.contains("input") ? TextAt(arguments, {"input"}) : call.arguments}});
  }
  return item;
}

Json OutputOfReply(const ModelReply& reply, const Json& request) {
  Json items = MemberAt(ChatMessageOf(reply), {"provider_state", "responses"});
  if (items.is_array()) return items;
  items = Json::array();
  if (reply.reasoning) {
    const Json summary = {{"type", "summary_text"}, {"text", *reply.reasoning}};
    items.push_back({{"type", "reasoning"},
                     {"id", "rs_" + RandomHex(24)},
                     {"summary", Json::array({summary})}});
  }
  Json parts = Json::array();
  if (!reply.content.value_or("").empty()) {
    parts.push_back({{"type", "output_text"},
                     {"text", reply.content.value_or("")},
                     {"annotations", Json::array()}});
  }
  if (reply.refusal) parts.push_back({{"type", "refusal"}, {"refusal", *reply.refusal}});
  if (!parts.empty()) {
    items.push_back({{"type", "message"},
                     {"id", "msg_" + RandomHex(24)},
                     {"role", "assistant"},
                     {"status", "completed"},
                     {"content", std::move(parts)}});
  }
  for (const ToolCall& call : reply.tool_calls) items.push_back(ItemOfCall(call, request));
  return items;
}

Json ResponseOfReply(const ModelReply& reply, const Json& request) {
  Json incomplete;
  if (reply.finish_reason == "content_filter") incomplete["reason"] = "content_filter";
  if (IsTruncated(reply)) incomplete["reason"] = "max_output_tokens";
  const int64_t input = reply.prompt_tokens.value_or(0);
  const int64_t output = reply.completion_tokens.value_or(0);
  return {{"id", "resp_" + RandomHex(24)},
          {"object", "response"},
          {"created_at", static_cast<int64_t>(UnixTime())},
          {"model", MemberAt(request, {"model"})},
          {"status", incomplete.is_null() ? "completed" : "incomplete"},
          {"error", nullptr},
          {"incomplete_details", incomplete},
          {"output", OutputOfReply(reply, request)},
          {"tools", request.value("tools", Json::array())},
          {"tool_choice", request.value("tool_choice", Json("auto"))},
          {"parallel_tool_calls", MemberAt(request, {"parallel_tool_calls"}) != false},
          {"usage",
           {{"input_tokens", input},
            {"input_tokens_details",
             {{"cached_tokens", reply.cached_tokens.value_or(0)},
              {"cache_write_tokens", reply.cache_write_tokens.value_or(0)}}},
            {"output_tokens", output},
            {"output_tokens_details", {{"reasoning_tokens", reply.reasoning_tokens.value_or(0)}}},
            {"total_tokens", input + output}}}};
}

// Writes the events that a client needs to build a response piece by piece.
class ResponseEventWriter {
 public:
  std::string Write(const Json& response) && {
    Json started = response;
    started.update({{"status", "in_progress"}, {"output", Json::array()}, {"usage", nullptr}});
    Add("created", {{"response", started}});
    for (size_t index = 0; const Json& item : response["output"]) AddItem(item, index++);
    Add(TextAt(response, {"status"}), {{"response", response}});
    return std::move(events_);
  }

 private:
  void AddItem(const Json& item, size_t index) {
    const Json place = {{"item_id", MemberAt(item, {"id"})}, {"output_index", index}};
    const Json& type = MemberAt(item, {"type"});
    Json started = item;
    if (type == "message") started["content"] = Json::array();
    if (type == "function_call") started["arguments"] = "";
    Add("output_item.added", {{"output_index", index}, {"item", started}});
    if (type == "function_call") {
      const Json& arguments = MemberAt(item, {"arguments"});
      Add("function_call_arguments.delta", place, {{"delta", arguments}});
      Add("function_call_arguments.done", place,
          {{"arguments", arguments}, {"name", MemberAt(item, {"name"})}});
    } else if (type == "message") {
      Json part_place = place;
      for (size_t number = 0; const Json& part : MemberAt(item, {"content"})) {
        part_place["content_index"] = number++;
        AddPart(part, part_place);
      }
    }
    Add("output_item.done", {{"output_index", index}, {"item", item}});
  }

  void AddPart(const Json& part, const Json& place) {
    Json started = part;
    if (part.contains("text")) started["text"] = "";
    Add("content_part.added", place, {{"part", started}});
    if (part.contains("text")) {
      Add("output_text.delta", place, {{"delta", part["text"]}, {"logprobs", Json::array()}});
      Add("output_text.done", place, {{"text", part["text"]}, {"logprobs", Json::array()}});
    }
    Add("content_part.done", place, {{"part", part}});
  }

  void Add(const std::string& type, const Json& members, const Json& more = Json::object()) {
    Json event = {{"type", "response." + type}, {"sequence_number", count_++}};
    event.update(members);
    event.update(more);
    events_ += FormatTypedEvent(event);
  }

  std::string events_;
  int count_ = 0;
};

bool RunsOnClient(const Json& tool) {
  const std::string type = TextAt(tool, {"type"});
  if (type == "shell") {
    const Json& place = MemberAt(tool, {"environment", "type"});
    return place.is_null() || place == "local";
  }
  return Contains(
      " function custom namespace local_shell apply_patch computer computer_use_preview "
      "tool_search ",
      " " + type + " ");
}

class Responses final : public ModelProtocol {
 public:
  [[nodiscard]] std::string_view route() const override { return "/responses"; }

  [[nodiscard]] Json RequestFromChat(Json chat) const override {
    return ResponsesRequestFromChat(chat);
  }
  [[nodiscard]] Json RequestToChat(const Json& request) const override {
    return ResponsesRequestToChat(request);
  }

  void RemoveHostedTools(Json& request) const override {
    request.erase("prompt");      // A stored prompt can have tools.
    request.erase("background");  // Its reply would never be recorded.
    KeepTools(request, RunsOnClient);
    if (!MemberAt(request, {"input"}).is_array()) return;
    for (Json& item : request["input"]) KeepTools(item, RunsOnClient);
  }

  [[nodiscard]] ClassifiedModelResponse ReadResponse(const WebResponse& response) const override {
    return ReadModelResponse(response, ParseResponsesResponse);
  }
  // llama.cpp gives every response the status "completed".
  void DetectSilentCutOff(std::string_view request, ModelReply& reply) const override {
    if (reply.finish_reason != "stop" || !Contains(request, "max_output_tokens")) return;
    const Json limit = MemberAt(ParseObjectOrNull(request), {"max_output_tokens"});
    if (limit.is_number() && limit <= reply.completion_tokens.value_or(0))
      reply.finish_reason = "length";
  }
  [[nodiscard]] bool StreamStartsReply(std::string_view lines) const override {
    return HasEventOfType(lines, "response.output_");
  }
  [[nodiscard]] bool StreamEndsReply(std::string_view lines) const override {
    return HasEventOfType(lines, "response.completed") ||
           HasEventOfType(lines, "response.incomplete");
  }

  [[nodiscard]] std::string FormatResponse(const ModelReply& reply,
                                           const Json& request) const override {
    const Json response = ResponseOfReply(reply, request);
    return Streams(request) ? ResponseEventWriter().Write(response) : Dump(response);
  }
};

}  // namespace

const ModelProtocol& ResponsesProtocol() {
  static const Responses kProtocol;
  return kProtocol;
}

}  // namespace dsec::runner
