#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "runner/model/protocols/protocols.h"

namespace dsec::runner {
namespace {

TEST(ChatProtocolTest, ReasoningGoesBackUnderTheServersOwnNameEvenAfterAResume) {
  for (const std::string member : {R"("reasoning":"hm")", R"("reasoning_content":"hm")"}) {
    const ModelReply reply =
        ChatCompletionsProtocol()
            .ReadResponse({200, R"({"choices": [{"message": {)" + member + "}}]}"})
            .reply;
    Conversation conversation(ChatCompletionsProtocol());
    conversation.AddAssistantReply(FromJson<ModelReply>(ToJson(reply)));
    EXPECT_THAT(conversation.Request(R"({"model":"m"})"),
                testing::HasSubstr(R"("content":"",)" + member + "}"));
  }
}

TEST(ChatProtocolTest, MalformedArgumentsAreNotEchoed) {
  Conversation conversation(ChatCompletionsProtocol());
  conversation.AddAssistantReply(
      {.tool_calls = {{.id = "1", .name = "bash", .arguments = R"({"command": "l)"}}});
  EXPECT_EQ(
      conversation.Request(R"({"model":"m"})"),
      R"({"messages":[{"role":"assistant","content":"","tool_calls":[{"id":"1","type":"function",)"
      R"("function":{"name":"bash","arguments":"{}"}}]}],"model":"m"})");
}

TEST(ChatProtocolTest, TheRawResponseHasEverythingButTheTokenLists) {
  const ClassifiedModelResponse response = ChatCompletionsProtocol().ReadResponse({200, R"({
      "id": "r1", "prompt_token_ids": [1], "prompt_logprobs": [null],
      "choices": [{"token_ids": [2], "logprobs": {"content": [{"logprob": 0}]},
                   "message": {"content": "hi", "novel": 1}}]})"});
  EXPECT_EQ(response.reply.raw_response,
            R"({"id":"r1","choices":[{"message":{"content":"hi","novel":1}}]})");
}

TEST(ChatProtocolTest, AProbeHasTheJobsSettingsAndNoTokenLimitOfItsOwn) {
  EXPECT_EQ(ChatCompletionsProtocol().ProbeRequest(
                "hi", R"({"model":"m","tool_choice":"required","top_p":1})",
                ProbeToolSelection::kAsInSettings),
            R"({"model":"m","top_p":1,"messages":[{"role":"user","content":"hi"}]})");
}

TEST(ChatProtocolTest, AControlKeepsThePromptAndTheShapeOfTheConversation) {
  Conversation conversation(ChatCompletionsProtocol());
  conversation.AddMessage("user", "the task");
  EXPECT_EQ(ControlRequest(conversation.Request(R"({"model":"m"})")), std::nullopt);
  const ToolCall call{"1", "bash", R"({"command":"secret"})"};
  conversation.AddAssistantReply({.reasoning = "secret", .tool_calls = {call}});
  conversation.AddToolResult(call, "secret");
  EXPECT_THAT(
      ControlRequest(conversation.Request(R"({"model":"m"})")).value(),
      testing::AllOf(testing::HasSubstr("the task"), testing::HasSubstr("reasoning_content"),
                     testing::HasSubstr(R"("content":"")"),
                     testing::Not(testing::HasSubstr("secret"))));
}

}  // namespace
}  // namespace dsec::runner
