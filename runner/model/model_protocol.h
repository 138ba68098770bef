// The interface to one model API, and a conversation that can be sent through any of them. The
// `chat` agent, the relay and ModelServer know an API only through it. The implementations are in
// protocols/.
//
// OpenAI's chat completions format, "chat" below, is the common form. Each protocol translates its
// requests to and from that form, so the relay can join any two of them.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/codec/toml.h"
#include "runner/model/model_response.h"
#include "runner/model/reply_checks.h"

namespace dsec::runner {

// What a manifest asks of every request.
struct ModelRequestSettings {
  std::string model;
  std::string params = "{}";  // A JSON object in the API's own terms. It overrides dsec's members.
  std::string tools;          // If not empty, a JSON list in chat form.
  bool with_token_ids = false;
  bool streams = false;
  std::vector<std::string> stop;  // Sent only to a base model, which does not stop by itself.

  // From the [agent] table.
  static ModelRequestSettings Of(const Toml& table);
};

// The tools that a probe request offers.
enum class ProbeToolSelection : uint8_t { kAsInSettings, kOnlyBash, kNone };

// In these methods, the text `settings` is a result of EncodeSettings(). A request from an agent's
// program may have any shape, and the translations then throw a std::exception.
class ModelProtocol {
 public:
  virtual ~ModelProtocol() = default;

  // The path that requests are posted to, after `agent.url`.
  [[nodiscard]] virtual std::string_view route() const = 0;
  // The headers of every request, as "Name: value". `key` may be empty.
  [[nodiscard]] virtual std::vector<std::string> Headers(const std::string& key) const;

  // Returns a JSON object with the members that every request has.
  [[nodiscard]] virtual std::string EncodeSettings(const ModelRequestSettings& settings) const;
  // `messages` are in chat form, separated by commas.
  [[nodiscard]] virtual std::string Request(std::string_view messages,
                                            std::string_view settings) const;
  // A minimal request with one user message.
  [[nodiscard]] std::string ProbeRequest(std::string_view prompt, std::string_view settings,
                                         ProbeToolSelection tools) const;

  // These two leave out whatever the other form has no place for.
  [[nodiscard]] virtual Json RequestFromChat(Json chat) const = 0;
  [[nodiscard]] virtual Json RequestToChat(const Json& request) const = 0;
  // Removes the tools that the provider would run, such as a web search. With them, a sandbox could
  // reach the network through the model.
  virtual void RemoveHostedTools(Json& request) const = 0;

  [[nodiscard]] virtual ClassifiedModelResponse ReadResponse(const WebResponse& response) const = 0;
  // Sets the finish reason of a reply that the token limit has cut off without the server saying
  // so.
  virtual void DetectSilentCutOff(std::string_view /*request*/, ModelReply& /*reply*/) const {}
  // Whether the first lines of a stream have reached the reply, so that they cannot be an error.
  [[nodiscard]] virtual bool StreamStartsReply(std::string_view lines) const = 0;
  // Whether these lines have the event after which a client takes the reply as complete.
  [[nodiscard]] virtual bool StreamEndsReply(std::string_view lines) const = 0;

  // What a server would send for `reply`: an event stream if `request` asks for one.
  [[nodiscard]] virtual std::string FormatResponse(const ModelReply& reply,
                                                   const Json& request) const = 0;
  // The body of a failed response. Clients recognise a context overflow by its code or wording.
  [[nodiscard]] virtual std::string FormatError(const std::string& message,
                                                ModelResponseKind kind) const;
};

// The same request, in any API, with a placeholder for all text from the model's first turn on.
// Empty if the model has had no turn.
std::optional<std::string> ControlRequest(std::string_view request);

// The assistant's message in chat form, with what the provider needs to have back. The state of an
// API other than chat is in the member `provider_state`, for that API's RequestFromChat().
Json ChatMessageOf(const ModelReply& reply);

// The messages so far. Each is encoded once, when it is added.
class Conversation {
 public:
  explicit Conversation(const ModelProtocol& protocol) : protocol_(protocol) {}

  void AddMessage(std::string_view role, std::string_view content);
  void AddAssistantReply(const ModelReply& reply);
  void AddToolResult(const ToolCall& call, std::string_view result);
  // Adds a user message with `text` and then images, each given as a URL.
  void AddImages(std::string_view text, const std::vector<std::string>& urls);
  // Takes the images out of the oldest messages, until at most `most` images are left. The newest
  // message with images keeps them all.
  void DropOldImages(size_t most);

  [[nodiscard]] std::string Request(std::string_view settings) const {
    return protocol_.Request(encoded_, settings);
  }
  [[nodiscard]] const PromptLength& length() const { return length_; }

 private:
  struct ImageMessage {
    size_t offset;  // In `encoded_`.
    size_t size;
    size_t images;
    std::string text;
  };

  void Append(const Json& message);

  const ModelProtocol& protocol_;
  std::string encoded_;
  PromptLength length_;
  std::vector<ImageMessage> image_messages_;
};

}  // namespace dsec::runner
