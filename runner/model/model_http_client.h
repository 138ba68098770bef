// Sends single HTTP requests to a job's model server, and keeps track of its outages. ModelServer
// builds retries and the attribution of failures on top of this.

#pragma once

#include <optional>
#include <string>

#include "base/codec/toml.h"
#include "base/fiber/semaphore.h"
#include "base/net/web_client.h"
#include "runner/model/model_protocol.h"
#include "runner/model/request_context.h"
#include "runner/outcome/outcome.h"

namespace dsec::runner {

// The keys of [agent], or of a judge's table, that say how to reach the model.
struct ModelHttpOptions {
  std::string table = "agent";  // What messages call that table.
  std::string url;              // Without a final slash, and without its query.
  std::string query;            // Empty, or starting with "?".
  std::string api_key_env;
  std::string api_key_header;  // If empty, the key goes where the protocol says.
  std::vector<std::string> headers;
  Duration startup_timeout = 10min;
  Duration request_timeout = 30min;
  Duration pause_after = 30s;
  Duration give_up_after = 24h;
  Duration longest_busy_wait = 1h;  // The agent's `timeout`.

  static ModelHttpOptions Of(const Toml& table);
  // Returns "" if no key is needed. Throws kInvalid if the key's variable is unset.
  [[nodiscard]] std::string ReadKey() const;
};

struct ModelHttpRequest {
  const ModelProtocol& protocol;
  std::string body;
  std::vector<std::string> headers;  // Beside those of the protocol and the manifest.
  // Receives complete lines of a successful response as they arrive. Once it has been called, the
  // request is not retried.
  std::function<void(std::string_view)> on_lines;
};

struct ModelExchange {
  WebResponse http;  // With the key replaced by "[key]".
  ClassifiedModelResponse response;
  Duration charged{};  // The time that counts against the rollout's timeout.
  bool has_streamed = false;
};

class ModelHttpClient {
 public:
  // Throws kInvalid if the key's variable is unset.
  ModelHttpClient(ModelHttpOptions access, ModelServerStartState job_context);

  // Returns kTimedOut after `request_timeout`, or once the context's `time_left` is used up.
  ModelExchange Send(const ModelHttpRequest& post, const ModelRequestContext& request_context);

  // Posts to another route of the API, once. For a request that does not make the model reply.
  WebResponse Post(std::string_view route, const ModelHttpRequest& post);

  // Notes that a request is waiting for the server because of `cause`. Throws FatalJobError if the
  // server has not answered within `startup_timeout`, or has given no reply for `give_up_after`.
  void NoteWaiting(const std::string& cause, const ModelRequestContext& request_context);

  // The error that stops the job, as in "the model server at URL PROBLEM". `hint` names keys
  // of [agent].
  [[nodiscard]] FatalJobError JobFailure(const std::string& problem, std::string_view hint) const;

  [[nodiscard]] const ModelHttpOptions& access() const { return access_; }
  // Whether a server that has given no reply yet may still be loading its model.
  [[nodiscard]] bool may_be_starting() const;
  // Whether the model has given any reply in this job.
  [[nodiscard]] bool has_replied() const { return has_replied_; }

 private:
  enum class PingResult : uint8_t { kQuick, kSlow, kNoAnswer };

  // Waits until `has_ended`, and returns how much of that time the model is to be charged.
  Duration AwaitResponse(const ModelProtocol& protocol, const bool& has_ended,
                         FiberCondition& ended, const ModelRequestContext& request_context);
  PingResult Ping(const ModelProtocol& protocol);
  [[nodiscard]] WebRequest NewRequest(const ModelProtocol& protocol, std::string_view route) const;
  void NoteReply();
  [[nodiscard]] std::string Redacted(std::string_view text) const;

  ModelHttpOptions access_;
  Notify notify_;
  bool has_answered_;  // With any status.
  bool has_replied_;
  std::string key_;
  WebClient web_;
  std::optional<Deadline> away_since_;
  bool has_announced_start_ = false;
  bool has_announced_outage_ = false;
  Semaphore pinging_;
  Deadline last_ping_start_;
  PingResult last_ping_ = PingResult::kNoAnswer;
};

}  // namespace dsec::runner
