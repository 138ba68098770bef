// What the protocols make of the less usual requests and responses.
// cli/tests/jobs/model_apis_test.py has the usual ones, with real clients.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "runner/model/protocols/protocols.h"

namespace dsec::runner {
namespace {

using testing::HasSubstr;
using testing::Not;

std::vector<std::string> RolesOf(const Json& chat) {
  std::vector<std::string> roles;
  for (const Json& message : chat["messages"]) roles.push_back(message["role"]);
  return roles;
}

TEST(TranslationTest, NothingComesBetweenToolCallsAndTheirResults) {
  const Json chat = MessagesProtocol().RequestToChat(ParseJson(R"({
    "system": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}],
    "messages": [
      {"role": "user", "content": "go"},
      {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "t", "input": {}},
                                        {"type": "tool_use", "id": "2", "name": "t", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "1", "content": [
          {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}]},
        {"type": "tool_result", "tool_use_id": "2", "content": "text"}]},
      {"role": "system", "content": "a reminder"}]})"));
  EXPECT_THAT(RolesOf(chat),
              testing::ElementsAre("system", "user", "assistant", "tool", "tool", "user", "user"));
  EXPECT_THAT(Dump(ResponsesProtocol().RequestFromChat(chat)),
              HasSubstr(R"("image_url":"data:image/png;base64,AA")"));
  const Json back = MessagesProtocol().RequestFromChat(chat);
  EXPECT_THAT(RolesOf(back), testing::ElementsAre("user", "assistant", "user"));
  EXPECT_THAT(Dump(back), HasSubstr(R"("media_type":"image/png","data":"AA")"));
}

TEST(TranslationTest, ACustomToolInANamespaceIsAFunctionToTheServer) {
  const Json request = ParseJson(R"({"input": "go", "tools": [
    {"type": "namespace", "name": "files", "tools": [{"type": "custom", "name": "patch"}]}]})");
  const Json chat = ResponsesProtocol().RequestToChat(request);
  EXPECT_EQ(chat["tools"][0]["function"]["name"], "files__patch");
  const ModelReply reply{.tool_calls = {{"1", "files__patch", R"({"input":"+x"})"}}};
  const Json output = ParseJson(ResponsesProtocol().FormatResponse(reply, request))["output"];
  EXPECT_THAT(Dump(output),
              testing::AllOf(HasSubstr("custom_tool_call"), HasSubstr(R"("input":"+x")"),
                             HasSubstr(R"("namespace":"files")")));
  EXPECT_EQ(ResponsesProtocol().RequestToChat({{"input", output}})["messages"][0],
            ChatMessageOf(reply));
}

TEST(TranslationTest, EveryApiKeepsWhyAReplyEnded) {
  for (const ModelProtocol* protocol : AllProtocols()) {
    for (const auto& [reason, ending] : {std::pair{"stop", EndingKind::kDone},
                                         {"length", EndingKind::kTruncated},
                                         {"content_filter", EndingKind::kRefused}}) {
      for (const bool streams : {false, true}) {
        const ModelReply sent{.content = "text", .finish_reason = reason};
        const ClassifiedModelResponse read =
            protocol->ReadResponse({200, protocol->FormatResponse(sent, {{"stream", streams}})});
        EXPECT_EQ(read.reply.content, "text") << protocol->route() << read.cause;
        EXPECT_EQ(EndingAfter(read.reply).ending, ending) << protocol->route();
      }
    }
  }
}

TEST(TranslationTest, AStreamThatFailsOrBreaksOffIsNoReply) {
  const auto kind = [](const ModelProtocol& protocol, const std::string& event) {
    const std::string stream = "data: " + event + "\n\n";
    EXPECT_FALSE(protocol.StreamStartsReply(stream));
    return protocol.ReadResponse({200, stream}).kind;
  };
  EXPECT_EQ(kind(MessagesProtocol(), R"({"type":"error","error":{"type":"overloaded_error"}})"),
            ModelResponseKind::kBusy);
  EXPECT_EQ(kind(MessagesProtocol(), R"({"type":"message_start","message":{"content":[]}})"),
            ModelResponseKind::kServerError);
  EXPECT_EQ(kind(ResponsesProtocol(), R"({"type":"error","code":"rate_limit_exceeded"})"),
            ModelResponseKind::kBusy);
  EXPECT_EQ(kind(ResponsesProtocol(), R"({"type":"response.created","response":{"output":[]}})"),
            ModelResponseKind::kServerError);
  EXPECT_EQ(
      kind(ResponsesProtocol(),
           R"({"type":"response.failed","response":{"error":{"code":"context_length_exceeded"}}})"),
      ModelResponseKind::kContextOverflow);
}

TEST(TranslationTest, AControlHidesTheAgentsTextAndKeepsSignedReasoning) {
  for (const auto& [protocol, response] : {std::pair{&MessagesProtocol(), R"({"content": [
          {"type": "thinking", "thinking": "signed text", "signature": "s"},
          {"type": "tool_use", "id": "1", "name": "bash", "input": {"command": "secret"}}]})"},
                                           {&ResponsesProtocol(), R"({"output": [
          {"type": "reasoning", "summary": [{"text": "signed text"}], "encrypted_content": "s"},
          {"type": "function_call", "call_id": "1", "name": "bash", "arguments": "secret"}]})"}}) {
    const ModelReply reply = protocol->ReadResponse({200, response}).reply;
    Conversation conversation(*protocol);
    conversation.AddMessage("user", "the task");
    conversation.AddAssistantReply(FromJson<ModelReply>(ToJson(reply)));
    conversation.AddToolResult(reply.tool_calls.at(0), "secret");
    EXPECT_THAT(
        ControlRequest(conversation.Request(R"({"model":"m"})")).value_or(""),
        testing::AllOf(HasSubstr("the task"), HasSubstr("signed text"), Not(HasSubstr("secret"))));
  }
}

TEST(TranslationTest, PiecesOfOpenRoutersReasoningAreJoinedAndSentBack) {
  const auto chunk = [](const std::string& detail) {
    return R"(data: {"choices":[{"delta":{"reasoning_details":[)" + detail + "]}}]}\n\n";
  };
  const std::string stream = chunk(R"({"type":"t","index":0,"text":"a"})") +
                             chunk(R"({"type":"t","index":0,"text":"b","signature":"s"})") +
                             "data: [DONE]\n\n";
  const ModelReply reply = ChatCompletionsProtocol().ReadResponse({200, stream}).reply;
  EXPECT_EQ(Dump(ChatMessageOf(reply)["reasoning_details"]),
            R"([{"type":"t","index":0,"text":"ab","signature":"s"}])");
}

}  // namespace
}  // namespace dsec::runner
