// A job's model server, as the `chat` agent and the relay of the `command` agent use it. It retries
// failed requests, and decides whom a lasting failure belongs to:
//
// - To the job, if a plain probe request fails too. The job then waits, or stops (FatalJobError).
// - To the agent, if what the agent said or ran caused it. The rollout ends and is graded.
// - Otherwise to the one rollout, which becomes an error.

#pragma once

#include <optional>
#include <string>

#include "runner/model/model_cost.h"
#include "runner/model/model_http_client.h"
#include "runner/model/reply_checks.h"
#include "runner/model/request_limiter.h"

namespace dsec::runner {

struct OutgoingModelRequest {
  ModelHttpRequest post;
  PromptLength prompt_length;
  // Whether the model has had no turn in the conversation, so that the agent cannot be to blame.
  bool is_first = false;
};

// Why a request got no reply, although the server is answering other requests.
struct ModelFailure {
  std::optional<EndingKind> ending;  // Set if it is the agent's doing; otherwise it is an error.
  std::string cause;
};

enum class ToolCallParserStatus : uint8_t { kWorks, kMissing, kUnknown };

class ModelServer {
 public:
  // `settings` is a JSON object with the members that the manifest gives every request. Throws
  // kInvalid if the key's variable is unset.
  ModelServer(ModelHttpOptions access, CostSettings cost, std::string settings,
              const ModelServerStartState& job_context);

  // Sends the request until it gets a reply, or until the failure is known to affect only this
  // rollout. Waits while the server is down. Throws FatalJobError if the server refuses the job, or
  // if the job's budget is used up.
  ModelExchange SendUntilResolved(const OutgoingModelRequest& call,
                                  const ModelRequestContext& request_context);

  // Decides whether a failure from SendUntilResolved() is the agent's fault or an error.
  static ModelFailure AttributeFailure(const OutgoingModelRequest& call,
                                       const ModelExchange& failed);

  // For a reply with an unparsed tool call. If the server can parse calls, that call was the
  // model's mistake.
  ToolCallParserStatus CheckToolCallParser(const ModelProtocol& protocol,
                                           const ModelRequestContext& request_context);
  // For a reply without a call to a request that offered tools. Returns whether the server leaves
  // tools out of the prompt, as llama.cpp does if the model's chat template has no place for them.
  bool DropsTools(const ModelProtocol& protocol, const ModelReply& reply,
                  const ModelRequestContext& request_context);

  // As in ModelHttpClient.
  WebResponse Post(std::string_view route, const ModelHttpRequest& post) {
    return connection_.Post(route, post);
  }

 private:
  [[nodiscard]] Duration SandboxPauseDelay(const ModelRequestContext& request_context) const;
  ModelExchange SendWithinRateLimit(const ModelHttpRequest& post,
                                    const ModelRequestContext& request_context, int& rate_limits);
  ModelExchange Send(const ModelHttpRequest& post, const ModelRequestContext& request_context);
  ModelExchange SendProbe(const ModelProtocol& protocol, ProbeToolSelection tools,
                          std::string_view prompt, const ModelRequestContext& request_context);
  bool ServesOthers(Deadline since, const ModelProtocol& protocol,
                    const ModelRequestContext& request_context);
  void RunProbe(const ModelProtocol& protocol, const ModelRequestContext& request_context);
  void WaitToRetry(Duration pause, Deadline first_failure, const std::string& cause,
                   const ModelRequestContext& request_context);
  void DetectTruncatedPrompt(const OutgoingModelRequest& call, ModelExchange& exchange,
                             const ModelRequestContext& request_context);
  ModelExchange SendWithRetries(const OutgoingModelRequest& call,
                                const ModelRequestContext& request_context);
  ModelExchange RetryAfterControl(const OutgoingModelRequest& call, ModelExchange rejected,
                                  const ModelRequestContext& request_context);

  Notify notify_;
  ModelHttpClient connection_;
  CostAccount account_;
  RequestLimiter limiter_;
  std::string settings_;
  // The start times of the latest request that got a reply, and of the latest probe that failed.
  Deadline last_success_start_;
  Deadline last_failed_probe_start_;
  bool is_probing_ = false;
  FiberCondition evidence_changed_;
  int probe_server_errors_ = 0;
  std::optional<int64_t> probe_prompt_tokens_;
  size_t largest_accepted_body_ = 0;
  bool has_parsed_tool_call_ = false;
  std::optional<bool> drops_tools_;
  Semaphore checking_tools_;
  bool has_warned_of_truncation_ = false;
};

// What to tell a user whose server leaves tool calls in the text of its replies.
inline constexpr const char* kToolParserHint =
    "start vLLM with --enable-auto-tool-choice and --tool-call-parser, SGLang with "
    "--tool-call-parser, or llama.cpp with --jinja; the parser must be the one for this model";
inline constexpr const char* kDroppedToolsProblem =
    "never shows the model its tools, probably because the model's chat template has no place for "
    "them";

}  // namespace dsec::runner
