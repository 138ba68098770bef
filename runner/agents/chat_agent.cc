// The `chat` agent, which asks a model and runs the commands in its replies.

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "runner/agents/agent.h"
#include "runner/model/bash_tool.h"
#include "runner/model/code_extraction.h"
#include "runner/model/model_server.h"
#include "runner/model/protocols/protocols.h"
#include "runner/rewards/verifier.h"

namespace dsec::runner {
namespace {

// How the model acts: by tool calls, by code blocks, or only by its one reply.
enum class ToolMode : uint8_t { kCalls, kFenced, kNone };

ToolMode ModeOf(const ToolSettings& tools) {
  if (tools.fenced) return ToolMode::kFenced;
  return tools.empty() ? ToolMode::kNone : ToolMode::kCalls;
}

std::vector<std::string> DataUrlsOf(const std::vector<ModelInputPicture>& images) {
  std::vector<std::string> urls;
  std::ranges::transform(images, std::back_inserter(urls), &ModelInputPicture::DataUrl);
  return urls;
}

constexpr const char* kFencedInstructions =
    "You work in a Linux shell. To run a command, write it in a fenced block that opens with "
    "```bash, then stop: its output comes in the next message. The directory and variables "
    "persist. When the task is done, answer without such a block.";

constexpr int kMaxUnparsedCalls = 3;
constexpr const char* kUnparsedCallMessage =
    "error: your tool call could not be parsed, so nothing was run. Call the tool again in the "
    "right format, or answer without a tool call if the task is done.";

class ChatAgent final : public Agent {
 public:
  ChatAgent(const Toml& manifest, const Toml& table, ModelApi api)
      : protocol_(ProtocolOf(api)),
        extractor_(CodeExtractor::Of(table, api == ModelApi::kCompletions || GradesText(manifest)
                                                ? ExtractMode::kRaw
                                                : ExtractMode::kFirstFence)) {
    ToolSettings& tools = traits_.tools.emplace(ToolSettings::Of(table));
    const bool has_sandbox = manifest.Find("env") || manifest.FindPath("tasks.harbor");
    if ((api == ModelApi::kCompletions || !has_sandbox) && !table.Find("tools")) tools.bash = false;
    tools_ = ModeOf(tools);
    table.Read("max_images", max_images_, &Toml::Integer, 1, 1'000'000);
    table.Read("max_steps", max_steps_, &Toml::Integer, 1, 1'000'000);
    traits_.runs_commands = traits_.completion_is_commentary = tools_ != ToolMode::kNone;
    traits_.needs_prompt = true;
    // Rollouts mostly wait for the model, which is fastest with many requests at once.
    traits_.concurrency = {.per_core = 4, .extra = 0, .at_least = 32};
    if (tools_ == ToolMode::kFenced) traits_.system_message = kFencedInstructions;
    table.Read("system", traits_.system_message, &Toml::String);

    ModelRequestSettings settings = ModelRequestSettings::Of(table);
    if (api == ModelApi::kCompletions &&
        (tools_ != ToolMode::kNone || !traits_.system_message.empty())) {
      throw table.Require("api").ValueError("a base model takes no tools and no system message");
    }
    settings.stop = extractor_.stop;
    if (tools_ == ToolMode::kCalls) settings.tools = ToolSet(tools).Definitions();
    traits_.model = model_ = AgentModelConfig::Of(table, settings);
    model_settings_ = std::move(settings);
  }

  std::string Act(RolloutContext& context) override {
    const ToolSettings tool_settings = traits_.tools.value().With(context.mcp_servers());
    ToolSet tools(tool_settings);
    Conversation conversation =
        BeginConversation(context.prompt(), tools.SetUp(context.ForTools()));
    // Only the tools of MCP servers can differ between rollouts.
    const std::string settings =
        tool_settings.mcp_servers.empty() ? model_.settings : SettingsWith(tools);
    std::string last_reply_text;
    int unparsed_in_a_row = 0;
    for (int step = 0; step < max_steps_; ++step) {
      const std::optional<ModelReply> reply =
          context.BeginStep([&](const ModelRequestContext& request_context) {
            return Ask(context.model_server(), conversation, settings, request_context);
          });
      if (!reply) break;
      last_reply_text = reply->content.value_or("");
      conversation.AddAssistantReply(*reply);
      if (tools_ == ToolMode::kCalls && HasUnparsedToolCall(*reply)) {
        conversation.AddMessage("user", kUnparsedCallMessage);
        if (++unparsed_in_a_row < kMaxUnparsedCalls) continue;
        context.End(
            {EndingKind::kMalformed, "the server could not parse the model's last tool calls"});
        break;
      }
      unparsed_in_a_row = 0;
      const bool acted =
          tools_ != ToolMode::kNone && (RunCalls(*reply, tools, context, conversation) ||
                                        RunFences(*reply, context, conversation));
      if (!acted) {
        // A server takes only four stop strings, so a base model may run on past the others.
        if (!extractor_.HasStop(last_reply_text)) context.End(EndingAfter(*reply));
        return extractor_.Apply(last_reply_text);
      }
    }
    context.End({EndingKind::kMaxSteps});
    return extractor_.Apply(last_reply_text);
  }

 private:
  Conversation BeginConversation(const std::string& prompt,
                                 const std::vector<ModelInputPicture>& images) const {
    Conversation conversation(protocol_);
    if (!traits_.system_message.empty()) conversation.AddMessage("system", traits_.system_message);
    if (images.empty()) {
      conversation.AddMessage("user", prompt);
    } else {
      conversation.AddImages(prompt, DataUrlsOf(images));
    }
    return conversation;
  }

  std::string SettingsWith(const ToolSet& tools) const {
    ModelRequestSettings settings = model_settings_;
    settings.tools = tools.Definitions();
    return protocol_.EncodeSettings(settings);
  }

  ReplyOrEnding Ask(ModelServer& server, const Conversation& conversation,
                    const std::string& settings, const ModelRequestContext& request_context) const {
    const OutgoingModelRequest call{.post = {protocol_, conversation.Request(settings)},
                                    .prompt_length = conversation.length(),
                                    .is_first = request_context.step == 1};
    ModelExchange exchange = server.SendUntilResolved(call, request_context);
    if (exchange.response.kind != ModelResponseKind::kReply) {
      ModelFailure failure = ModelServer::AttributeFailure(call, exchange);
      if (!failure.ending) throw UnscorableError(failure.cause);
      return {.outcome = AgentEnding{*failure.ending, std::move(failure.cause)}};
    }
    if (tools_ == ToolMode::kCalls && HasUnparsedToolCall(exchange.response.reply)) {
      RequireToolCallParser(server, request_context);
    }
    if (tools_ == ToolMode::kCalls &&
        server.DropsTools(protocol_, exchange.response.reply, request_context)) {
      throw FatalJobError(
          {Code::kUnavailable,
           fmt::format("the model server at {} {}", model_.connection.url, kDroppedToolsProblem),
           R"(give the server a chat template with tools, or set agent.tools = "fenced")"});
    }
    return {.outcome = std::move(exchange.response.reply), .charged = exchange.charged};
  }

  void RequireToolCallParser(ModelServer& server,
                             const ModelRequestContext& request_context) const {
    const ToolCallParserStatus parser = server.CheckToolCallParser(protocol_, request_context);
    if (parser == ToolCallParserStatus::kWorks) return;
    const std::string hint = fmt::format(R"({}; or set agent.tools = "fenced")", kToolParserHint);
    if (parser == ToolCallParserStatus::kUnknown) {
      throw UnscorableError("the model server left a tool call unparsed in the text: " + hint);
    }
    throw FatalJobError(
        {Code::kUnavailable,
         fmt::format("the model server at {} leaves tool calls unparsed in the text",
                     model_.connection.url),
         hint});
  }

  static std::string Run(std::string script, RolloutContext& context) {
    const std::optional<ExecResult> result =
        context.Run({.script = std::move(script), .session = kAgentSession, .merge_output = true});
    return result ? FormatObservation(*result) : "";
  }

  bool RunCalls(const ModelReply& reply, const ToolSet& tools, RolloutContext& context,
                Conversation& conversation) const {
    std::vector<ModelInputPicture> images;
    for (const ToolCall& call : reply.tool_calls) {
      std::optional<ToolResult> result = tools.Call(call, context.ForTools());
      if (!result) return true;  // The rollout has ended, so the model is not asked again.
      conversation.AddToolResult(call, result->text);
      std::ranges::move(result->images, std::back_inserter(images));
    }
    // Chat completions take images only in a user's message.
    if (!images.empty()) {
      images.erase(images.begin(),
                   images.end() - std::min<int64_t>(std::ssize(images), max_images_));
      conversation.AddImages("The images from the tool calls above:", DataUrlsOf(images));
      conversation.DropOldImages(max_images_);
    }
    return !reply.tool_calls.empty();
  }

  bool RunFences(const ModelReply& reply, RolloutContext& context,
                 Conversation& conversation) const {
    if (tools_ != ToolMode::kFenced) return false;
    std::vector<std::string> observations;
    const std::string text = reply.content.value_or("");
    for (FencedBlock& fence : FindFences(WithoutReasoning(text))) {
      // A truncated command can do something different from the complete one.
      if (!fence.is_closed && IsTruncated(reply)) continue;
      if (fence.language != "bash" && fence.language != "sh" && fence.language != "shell") continue;
      observations.push_back(Run(std::move(fence.code), context));
    }
    if (!observations.empty()) {
      conversation.AddMessage("user", fmt::format("{}", fmt::join(observations, "\n")));
    }
    return !observations.empty();
  }

  AgentModelConfig model_;
  const ModelProtocol& protocol_;
  CodeExtractor extractor_;
  ModelRequestSettings model_settings_;
  ToolMode tools_ = ToolMode::kNone;
  int max_images_ = 10;
  int max_steps_ = 50;
};

std::unique_ptr<Agent> ParseChat(const Toml& manifest) {
  const Toml table = manifest.Require("agent");
  ModelApi api = ModelApi::kChat;
  table.Read("api", api, &Toml::Enum<ModelApi>);
  return std::make_unique<ChatAgent>(manifest, table, api);
}

}  // namespace

AgentKind ChatAgentKind() {
  return {"chat",
          AgentModelConfig::KeysAnd(
              {"system", "tools", "tool", "mcp", "max_images", "max_steps", "extract", "stop"}),
          ParseChat};
}

}  // namespace dsec::runner
