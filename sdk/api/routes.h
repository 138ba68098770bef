// The routes of a node's HTTP API, in one table that clients and servers share. sdk/openapi.yaml
// describes them. A gateway serves these routes and those of cluster.h. Through a gateway, a route
// needs the role `run` unless it names another RouteAccess.

#pragma once

#include <string_view>

#include "base/error.h"
#include "sdk/api/cluster.h"
#include "sdk/api/command.h"
#include "sdk/api/files.h"
#include "sdk/api/node_info.h"
#include "sdk/api/relay.h"
#include "sdk/api/review.h"
#include "sdk/api/route.h"
#include "sdk/api/sandbox_lifecycle.h"
#include "sdk/api/screen.h"
#include "sdk/api/stateless_call.h"

namespace dsec::api {

inline constexpr std::string_view kOperationHeader = "idempotency-key";
// Lists, with commas, the operations whose results the client no longer needs. They are operations
// on the same sandbox or, for kCall, earlier calls.
inline constexpr std::string_view kAcknowledgeHeader = "dsec-acknowledge";
// Promises that the operation id has never been sent, so that a gateway need not look for it.
inline constexpr std::string_view kFirstTryHeader = "dsec-first-try";

// clang-format off
inline constexpr Route<Nothing, NodeInfo>              kNode     {"GET",    "/v1/node", kAnyToken};
inline constexpr Route<Nothing, Nothing>               kStopNode {"DELETE", "/v1/node", kRootAdmin};
inline constexpr Route<Nothing, std::string>           kPing     {"GET",    "/v1/ping", kAnyToken};
inline constexpr Route<Nothing, Health>                kHealth   {"GET",    "/v1/health", kAnyToken};
inline constexpr Route<Nothing, RawBody>               kMetrics  {"GET",    "/metrics", {Role::kView}};
inline constexpr Route<ReleaseRequest, Nothing>        kRelease  {"POST",   "/v1/release"};
inline constexpr Route<Nothing, Nothing>               kTrim     {"POST",   "/v1/trim", kRootAdmin};
inline constexpr Route<ReviewRequest, Review>          kReview   {"POST",   "/v1/review"};
inline constexpr Route<CallRequest, CallResult>        kCall     {"POST",   "/v1/call", Idempotency::kOnce};
inline constexpr Route<CreateRequest, SandboxInfo>     kCreate   {"POST",   "/v1/sandboxes", Idempotency::kOnce};
inline constexpr Route<Nothing, SandboxList>           kList     {"GET",    "/v1/sandboxes", {Role::kView, Role::kRun}};
inline constexpr Route<FindRequest, SandboxList>       kFind     {"POST",   "/v1/find", {Role::kView, Role::kRun}};
inline constexpr Route<Nothing, SandboxInfo>           kInfo     {"GET",    "/v1/sandboxes/{id}"};
inline constexpr Route<Nothing, Nothing>               kStop     {"DELETE", "/v1/sandboxes/{id}"};
inline constexpr Route<Nothing, Nothing>               kRenew    {"POST",   "/v1/sandboxes/{id}/renew"};
inline constexpr Route<Command, ExecResult>            kExec     {"POST",   "/v1/sandboxes/{id}/exec", Idempotency::kOnce};
inline constexpr Route<StartRequest, Started>          kStart    {"POST",   "/v1/sandboxes/{id}/start", Idempotency::kOnce};
inline constexpr Route<ReceiveRequest, Received>       kReceive  {"POST",   "/v1/sandboxes/{id}/receive", Idempotency::kOnce};
inline constexpr Route<SendRequest, Nothing>           kSend     {"POST",   "/v1/sandboxes/{id}/send", Idempotency::kOnce};
inline constexpr Route<Nothing, ProcessList>           kRunning  {"GET",    "/v1/sandboxes/{id}/processes"};
inline constexpr Route<PutRequest, Nothing>            kPut      {"POST",   "/v1/sandboxes/{id}/put", Idempotency::kOnce};
inline constexpr Route<GetRequest, FilePiece>          kGet      {"POST",   "/v1/sandboxes/{id}/get"};
inline constexpr Route<StatRequest, FileInfo>          kStat     {"POST",   "/v1/sandboxes/{id}/stat"};
inline constexpr Route<Nothing, Paused>                kPause    {"POST",   "/v1/sandboxes/{id}/pause", Idempotency::kOnce};
inline constexpr Route<Nothing, Nothing>               kResume   {"POST",   "/v1/sandboxes/{id}/resume", Idempotency::kOnce};
inline constexpr Route<Nothing, ChangeList>            kDiff     {"GET",    "/v1/sandboxes/{id}/diff"};
inline constexpr Route<SnapshotRequest, SnapshotReply> kSnapshot {"POST",   "/v1/sandboxes/{id}/snapshot", Idempotency::kOnce};
inline constexpr Route<PackRequest, Packed>            kPack     {"POST",   "/v1/sandboxes/{id}/pack", Idempotency::kOnce};
inline constexpr Route<ForkRequest, SandboxList>       kFork     {"POST",   "/v1/sandboxes/{id}/fork", Idempotency::kOnce};
inline constexpr Route<Nothing, Nothing>               kAcquireGpus {"POST", "/v1/sandboxes/{id}/gpus"};
inline constexpr Route<Network, SandboxInfo>           kNetwork  {"PUT",    "/v1/sandboxes/{id}/network"};
inline constexpr Route<Nothing, IncidentList>          kIncidents{"GET",    "/v1/sandboxes/{id}/incidents"};
inline constexpr Route<NextCallRequest, NextCall>      kNextCall {"POST",   "/v1/sandboxes/{id}/next-call"};
inline constexpr Route<CallAnswer, Nothing>            kAnswer   {"POST",   "/v1/sandboxes/{id}/answer", Idempotency::kOnce};
inline constexpr Route<Nothing, Screenshot>            kScreen   {"GET",    "/v1/sandboxes/{id}/screen"};
inline constexpr Route<KeysRequest, Nothing>           kKeys     {"POST",   "/v1/sandboxes/{id}/keys", Idempotency::kOnce};
inline constexpr Route<MouseRequest, Nothing>          kMouse    {"POST",   "/v1/sandboxes/{id}/mouse", Idempotency::kOnce};
inline constexpr Route<MountRequest, Nothing>          kMount    {"POST",   "/v1/sandboxes/{id}/mount", Idempotency::kOnce};
inline constexpr Route<EntrypointRequest, EntrypointStarted> kEntrypoint {"POST", "/v1/sandboxes/{id}/entrypoint", Idempotency::kOnce};
inline constexpr Route<Lifetime, SandboxInfo>          kLifetime {"PUT",    "/v1/sandboxes/{id}/lifetime"};
inline constexpr Route<Nothing, StartedCommandList>    kCommands {"GET",    "/v1/sandboxes/{id}/commands"};
inline constexpr Route<ListFilesRequest, FileList>     kListFiles{"POST",   "/v1/sandboxes/{id}/list"};
inline constexpr Route<MoveRequest, Nothing>           kMove     {"POST",   "/v1/sandboxes/{id}/move", Idempotency::kOnce};
inline constexpr Route<RemoveRequest, Nothing>         kRemove   {"POST",   "/v1/sandboxes/{id}/remove", Idempotency::kOnce};
inline constexpr Route<WatchRequest, WatchStarted>     kWatch    {"POST",   "/v1/sandboxes/{id}/watch", Idempotency::kOnce};
inline constexpr Route<WatchEventsRequest, FileEventList> kWatchEvents{"POST",   "/v1/sandboxes/{id}/watch-events", Idempotency::kOnce};
inline constexpr Route<Nothing, PortToken>             kPortToken{"GET",    "/v1/sandboxes/{id}/port-token"};
inline constexpr Route<TunnelRequest, RawBody>         kTunnel   {"POST",   "/v1/sandboxes/{id}/tunnel"};
// clang-format on

// Visits every route above. A gateway forwards those beneath a sandbox's path to its node.
void ForEachNodeRoute(const auto& visit) {
  VisitRoutes(visit, kNode, kStopNode, kPing, kHealth, kMetrics, kRelease, kTrim, kReview, kCall,
              kCreate, kList, kFind, kInfo, kStop, kRenew, kExec, kStart, kReceive, kSend, kRunning,
              kPut, kGet, kStat, kPause, kResume, kDiff, kSnapshot, kPack, kFork, kAcquireGpus,
              kNetwork, kIncidents, kNextCall, kAnswer, kScreen, kKeys, kMouse, kMount, kEntrypoint,
              kLifetime, kCommands, kListFiles, kMove, kRemove, kWatch, kWatchEvents, kPortToken,
              kTunnel);
}

// The status with which kTunnel succeeds.
inline constexpr int kTunnelOpened = 101;
// The status of kDenied when the token itself is not known.
inline constexpr int kUnauthorized = 401;

// The body of every response whose status is not 200.
struct Failure {
  Error error;

  static void Fields(auto& self, auto&& field) { field("error", self.error); }
};

constexpr int StatusOf(Code code) {
  switch (code) {
    case Code::kInvalid:
    case Code::kIsFolder:
    case Code::kBadName:
      return 400;
    case Code::kForbidden:
    case Code::kDenied:
      return 403;
    case Code::kNotFound:
      return 404;
    case Code::kConflict:
      return 409;
    case Code::kCrashed:
    case Code::kLost:
      return 410;
    case Code::kTooLarge:
      return 413;
    case Code::kUnsupported:
      return 501;
    case Code::kBusy:
    case Code::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

}  // namespace dsec::api
