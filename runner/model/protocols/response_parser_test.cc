#include <gmock/gmock.h>

#include "runner/model/protocols/protocols.h"

namespace dsec::runner {
namespace {

using enum ModelResponseKind;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

ClassifiedModelResponse Respond(int status, std::string body) {
  return ChatCompletionsProtocol().ReadResponse({.status = status, .body = std::move(body)});
}

std::string ErrorSaying(const std::string& message) {
  return R"({"error": {"message": )" + ToJson(message) + "}}";
}

std::string ChoiceWith(const std::string& members) { return R"({"choices": [{)" + members + "}]}"; }

TEST(ModelResponseTest, TheDialectsOfVllmAndSglangGiveTheSameReply) {
  const ModelReply vllm = Respond(200, R"({"prompt_token_ids": [1],
      "usage": {"prompt_tokens": 1, "completion_tokens": 2},
      "choices": [{"token_ids": [2, 3], "logprobs": {"content": [{"logprob": -0.5}, {"logprob": 0}]},
                   "message": {"content": null, "reasoning": "hm", "tool_calls": null}}]})")
                              .reply;
  ModelReply sglang = Respond(200, R"({
      "usage": {"prompt_tokens": 1, "completion_tokens": 2, "prompt_tokens_details": null},
      "choices": [{"prompt_token_ids": [1], "response_token_ids": [2, 3],
                   "logprobs": {"content": [{"logprob": -0.5}, {"logprob": 0}]},
                   "message": {"reasoning_content": "hm", "tool_calls": []}}]})")
                          .reply;
  sglang.reasoning_key = vllm.reasoning_key;
  EXPECT_EQ(ToJson(vllm), ToJson(sglang));
  EXPECT_THAT(vllm.completion_token_ids, Optional(ElementsAre(2, 3)));
  EXPECT_THAT(vllm.logprobs, Optional(ElementsAre(-0.5, 0)));
  EXPECT_EQ(vllm.reasoning, "hm");
}

TEST(ModelResponseTest, StatusesAreToldApart) {
  EXPECT_EQ(Respond(0, "").kind, kNoResponse);
  for (const int status : {429, 503, 529}) EXPECT_EQ(Respond(status, "").kind, kBusy);
  for (const int status : {408, 500, 502, 504}) EXPECT_EQ(Respond(status, "").kind, kServerError);
  for (const int status : {301, 400, 401, 403, 404}) EXPECT_EQ(Respond(status, "").kind, kRejected);
  EXPECT_EQ(Respond(400, ErrorSaying("bad value")).cause, "HTTP 400: bad value");
  EXPECT_EQ(Respond(403, ErrorSaying("Your input was flagged by moderation")).kind, kFiltered);
}

TEST(ModelResponseTest, AnEmptyBalanceIsNotARateLimit) {
  EXPECT_EQ(Respond(402, "").kind, kOutOfCredit);
  EXPECT_EQ(Respond(429, R"({"error": {"code": "insufficient_quota"}})").kind, kOutOfCredit);
  EXPECT_EQ(Respond(429, ErrorSaying("Quota exceeded; check your plan and billing")).kind, kBusy);
}

TEST(ModelResponseTest, AReplyThatTheServerCutShortIsAFailure) {
  const auto finished = [](const std::string& reason) {
    return Respond(200, ChoiceWith(R"("message": {}, "finish_reason": ")" + reason + '"')).kind;
  };
  for (const char* reason : {"abort", "aborted", "insufficient_system_resource"}) {
    EXPECT_EQ(finished(reason), kBusy) << reason;
  }
  EXPECT_EQ(finished("error"), kServerError);
  EXPECT_EQ(finished("length"), kReply);
}

TEST(ModelResponseTest, AnErrorInsideA200IsNotAReply) {
  const std::string error = R"("error": {"code": 502, "message": "upstream failed"})";
  const std::string message = R"("message": {"content": ""})";
  const std::vector<std::string> bodies = {
      ChoiceWith(message + "," + error), "{" + error + R"(, "choices": [{)" + message + "}]}",
      "data: {" + error + "}\n\n", R"({"object": "error", "message": "upstream failed"})"};
  for (const std::string& body : bodies) {
    const ClassifiedModelResponse response = Respond(200, body);
    EXPECT_EQ(response.kind, kServerError) << body;
    EXPECT_THAT(response.cause, HasSubstr("upstream failed"));
  }
  EXPECT_EQ(Respond(200, R"({"error": {"code": 429}})").kind, kBusy);
  EXPECT_EQ(Respond(200, ChoiceWith(message + R"(, "error": null)")).kind, kReply);
}

TEST(ModelResponseTest, OverflowsAreRecognisedInEachProvidersWords) {
  for (const char* message :
       {"This model's maximum context length is 8192 tokens", "prompt is too long: 9 > 8",
        "The input token count (9) exceeds the maximum number of tokens allowed (8).",
        "Input is too long for requested model.", "longer than the Maximum Model Length",
        "`inputs` tokens + `max_new_tokens` must be <= 4096",
        "request (9 tokens) exceeds the available context size (8 tokens)"}) {
    EXPECT_EQ(Respond(400, ErrorSaying(message)).kind, kContextOverflow) << message;
  }
  EXPECT_EQ(Respond(413, "").kind, kContextOverflow);
  EXPECT_EQ(Respond(429, ErrorSaying("Request too large for m on tokens per min")).kind,
            kContextOverflow);
  EXPECT_EQ(Respond(200, R"({"error": {"code": 400, "message": "maximum context length"}})").kind,
            kContextOverflow);
}

TEST(ModelResponseTest, TheWordsOfA500CountOnlyIfItKeepsHappening) {
  const auto if_repeated = [](const std::string& message) {
    const ClassifiedModelResponse response = Respond(500, ErrorSaying(message));
    EXPECT_EQ(response.kind, kServerError);
    return response.if_repeated;
  };
  EXPECT_EQ(if_repeated("CUDA out of memory; try a smaller context size"), std::nullopt);
  EXPECT_EQ(if_repeated("Context size has been exceeded."), kContextOverflow);
  EXPECT_EQ(if_repeated("Failed to parse tool call arguments as JSON"), kMalformedToolCall);
}

TEST(ModelResponseTest, UsableRepliesAreAccepted) {
  EXPECT_EQ(Respond(200, ChoiceWith(R"("message": {"content": "half \ud83d"})")).reply.content,
            "half \uFFFD");
  EXPECT_EQ(Respond(200, ChoiceWith("\"message\": {\"content\": \"a\xFF\"}")).reply.content,
            "a\uFFFD");
  const ModelReply reply =
      Respond(200, R"({"usage": {"prompt_tokens": 9.0, "completion_tokens": "3"},
      "choices": [{"logprobs": {"content": [{"logprob": -Infinity}]}, "finish_reason": 7,
                   "message": {"content": ["NaN ", {"text": "b"}, {"thinking": []}], "reasoning": {},
                               "function_call": {"name": "bash", "arguments": {}}}}]})")
          .reply;
  EXPECT_EQ(reply.content, "NaN b");
  EXPECT_EQ(reply.prompt_tokens, 9);
  EXPECT_EQ(reply.completion_tokens, 3);
  EXPECT_THAT(reply.logprobs, Optional(ElementsAre(-9999)));
  EXPECT_THAT(reply.tool_calls, ElementsAre(testing::FieldsAre(testing::_, "bash", "{}")));
}

TEST(ModelResponseTest, AnUnusableReplyNamesWhatIsWrong) {
  EXPECT_THAT(Respond(200, "<html>").cause, HasSubstr("invalid JSON"));
  EXPECT_THAT(Respond(200, R"({"choices": []})").cause, HasSubstr("'choices' is missing or empty"));
  EXPECT_THAT(Respond(200, ChoiceWith(R"("message": {"content": 1})")).cause,
              HasSubstr("message.content: expected text"));
  EXPECT_THAT(Respond(200, ChoiceWith(R"("message": {}, "token_ids": ["a"])")).cause,
              HasSubstr("token_ids: expected a whole number"));
}

}  // namespace
}  // namespace dsec::runner
