// Lets a /run_code request take longer than its client waits for one response. Both the gateway and
// RunCodeService use it.
//
// verl waits for the request's two timeouts plus 10 s. It retries only after a 504, makes three
// tries in all, and then scores the code as wrong. So shortly before verl would time out, the
// request gets a 504, while its run stays in the queue or keeps running. The retry takes over that
// run.
//
// A request has no id, so a retry is recognised by being identical. Each run answers exactly one
// request: if a new identical request takes over the run, the retry starts another. The server also
// cannot tell which try a request is, so identical requests share a total of two 504s. After that,
// a request whose time is up gets status 200 at once, and then a space every two seconds until the
// JSON is ready. The spaces keep the client's read timeout from expiring.
//
// http_adapter.h chooses the statuses: a transient error becomes the 504, and a LateReply becomes
// the spaces.

#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <variant>

#include "base/codec/digest.h"
#include "base/fiber/fiber.h"
#include "cluster/compat/run_code/protocol.h"
#include "cluster/json_encoded.h"

namespace dsec::cluster::run_code {

// What a run reports while it is under way.
struct RunCodeWaitState {
  bool has_started = false;
  std::string waiting_for = "no slot came free in time";  // Used until the run starts.
};

// When a request gets a 504.
struct RunCodeWaitLimit {
  Duration time{};
  // If true, only the wait for the run's start is limited, and every try can get a 504.
  bool is_for_start_only = false;

  // As long as verl waits for the response to `request`, less a margin.
  static RunCodeWaitLimit OfClient(const RunCodeRequest& request);
};

// The reply of a run that is still under way, for a request that may be its client's last try. Each
// call waits up to two seconds, and returns nothing if the reply is not ready. A run that fails or
// never ends gives a reply with RunCodeStatus::kSandboxError.
using LateReply = std::function<std::optional<JsonEncoded<RunCodeReply>>()>;
using ReadyOrLateReply = std::variant<JsonEncoded<RunCodeReply>, LateReply>;

class ResumableCodeRuns {
 public:
  // Runs the code, however long it must queue, and returns the reply. The function may outlive
  // the request, so it must own everything that it uses.
  using Execute = std::function<JsonEncoded<RunCodeReply>(RunCodeWaitState&)>;

  // A run is cancelled if no retry has taken it over within `time_for_retry` of its 504.
  explicit ResumableCodeRuns(Duration time_for_retry = 15s) : time_for_retry_(time_for_retry) {}

  // `identity` is equal for requests that may be retries of each other. Throws the run's error,
  // or kBusy if the run is unfinished and the client should retry.
  ReadyOrLateReply AwaitReply(const Digest& identity, const RunCodeWaitLimit& limit,
                              const Execute& execute);

 private:
  struct Run;
  struct IdenticalRequests;

  std::shared_ptr<IdenticalRequests> RequestsLike(const Digest& identity);
  void AwaitRetry(const std::shared_ptr<IdenticalRequests>& requests,
                  const std::shared_ptr<Run>& run);
  static LateReply ReplyLater(std::shared_ptr<IdenticalRequests> requests,
                              std::shared_ptr<Run> run);

  Duration time_for_retry_;
  std::map<Digest, std::weak_ptr<IdenticalRequests>> requests_;
  FiberGroup awaiting_retries_;  // Last, since its fibers keep entries of `requests_`.
};

}  // namespace dsec::cluster::run_code
