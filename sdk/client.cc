#include "sdk/client.h"

#include "base/defer.h"
#include "base/fiber/fiber.h"
#include "sdk/client/file_pieces.h"
#include "sdk/client/route_caller.h"

namespace dsec {

struct Sandbox::State {
  State(std::shared_ptr<Transport> transport, SandboxInfo described)
      : info(std::move(described)), caller(std::move(transport), info.id.text) {}

  SandboxInfo info;
  RouteCaller caller;
};

Sandbox::Sandbox(std::shared_ptr<Transport> transport, SandboxInfo info)
    : state_(std::make_shared<State>(std::move(transport), std::move(info))) {}

template <class Request, class Reply>
Reply Sandbox::Call(const api::Route<Request, Reply>& route, const Request& request,
                    const OperationId& operation) const {
  return state_->caller.Call(route, request, operation);
}

void Sandbox::Acknowledge(const OperationId& operation) const {
  state_->caller.Acknowledge(operation);
}

const SandboxId& Sandbox::id() const { return state_->info.id; }
const SandboxInfo& Sandbox::info() const { return state_->info; }

ExecResult Sandbox::Exec(const Command& command, const OperationId& operation) const {
  return Call(api::kExec, command, operation);
}

int64_t Sandbox::Start(const StartRequest& request) const {
  return Call(api::kStart, request).process;
}

Received Sandbox::Receive(const ReceiveRequest& request) const {
  return Call(api::kReceive, request);
}

void Sandbox::Send(const SendRequest& request) const { Call(api::kSend, request); }

std::vector<std::string> Sandbox::Running() const { return Call(api::kRunning, {}).names; }

void Sandbox::WriteFile(const std::string& path, std::string_view content) const {
  Put({.path = path, .data = std::string(content)});
}

std::string Sandbox::ReadFile(const std::string& path, Bytes limit) const {
  return GetInPieces(path, limit, [&](const GetRequest& piece) { return Get(piece); });
}

void Sandbox::Put(PutRequest request) const {
  PutInPieces(std::move(request), [&](const PutRequest& piece) { Call(api::kPut, piece); });
}

FilePiece Sandbox::Get(const GetRequest& request) const { return Call(api::kGet, request); }
FileInfo Sandbox::Stat(const std::string& path) const { return Call(api::kStat, {.path = path}); }

Paused Sandbox::Pause() const { return Call(api::kPause, {}); }
void Sandbox::Resume() const { Call(api::kResume, {}); }
void Sandbox::AcquireGpus() const { Call(api::kAcquireGpus, {}); }
void Sandbox::Renew() const { Call(api::kRenew, {}); }
void Sandbox::Stop() const { Call(api::kStop, {}); }

std::vector<Change> Sandbox::Diff() const { return Call(api::kDiff, {}).changes; }

std::optional<Snapshot> Sandbox::TakeSnapshot(const SnapshotRequest& request) const {
  return Call(api::kSnapshot, request).snapshot;
}

Packed Sandbox::Pack(const PackRequest& request) const { return Call(api::kPack, request); }

std::vector<Sandbox> Sandbox::Fork(int count) const {
  std::vector<Sandbox> forks;
  for (SandboxInfo& info : Call(api::kFork, {.count = count}).sandboxes) {
    forks.push_back({state_->caller.transport(), std::move(info)});
  }
  return forks;
}

SandboxInfo Sandbox::SetNetwork(const Network& network) const {
  return Call(api::kNetwork, network);
}

std::vector<Incident> Sandbox::Incidents() const { return Call(api::kIncidents, {}).incidents; }

std::optional<RelayedCall> Sandbox::AwaitCall(const NextCallRequest& request) const {
  return Call(api::kNextCall, request).call;
}

void Sandbox::Answer(const CallAnswer& answer) const { Call(api::kAnswer, answer); }

std::unique_ptr<ByteStream> Sandbox::ConnectToPort(uint16_t port) const {
  return OpenTunnel(*state_->caller.transport(), id(), port);
}

std::string Sandbox::GetPortToken() const { return Call(api::kPortToken, {}).token; }

void Sandbox::Mount(const MountRequest& request) const { Call(api::kMount, request); }

EntrypointStarted Sandbox::StartEntrypoint(const EntrypointRequest& request) const {
  return Call(api::kEntrypoint, request);
}

Screenshot Sandbox::TakeScreenshot() const { return Call(api::kScreen, {}); }
void Sandbox::PressKeys(const KeysRequest& request) const { Call(api::kKeys, request); }
void Sandbox::UseMouse(const MouseRequest& request) const { Call(api::kMouse, request); }

OwnedSandbox::~OwnedSandbox() {
  const CancellationShield shield;
  if (owned_) BestEffort("stop sandbox " + id().text, [&] { Stop(); });
}

Sandbox OwnedSandbox::Disown() {
  owned_ = false;
  return static_cast<const Sandbox&>(*this);
}

Client::Client(ClientOptions options)
    : transport_(std::make_shared<Transport>(std::move(options))),
      calls_(std::make_shared<RouteCaller>(transport_)) {}

// Runs `body`. If the server lacks the image or layers, uploads them and runs `body` again.
template <class Body>
auto Client::PublishIfMissing(const std::string& image, const std::vector<Digest>& layers,
                              const Body& body) const {
  try {
    return body();
  } catch (const Error& error) {
    const auto& publish = transport_->options().publish;
    if (error.code() != Code::kNotFound || !publish || !publish(image, layers)) throw;
  }
  return body();
}

Sandbox Client::Create(const CreateRequest& request, const OperationId& operation) const {
  // A restarted gateway may report a missing layer although a node has already created the sandbox.
  // The request after the upload therefore keeps the operation id, and finds that sandbox.
  RequestPathAndHeaders metadata{.operation = operation.empty() ? NewOperation() : operation,
                                 .is_first_try = operation.empty()};
  return PublishIfMissing(request.image, request.layers(), [&] {
    // Cancelling this request halfway would leave a sandbox whose id nobody knows.
    const CancellationShield shield;
    const Defer tried([&] { metadata.is_first_try = false; });
    return Sandbox(transport_, CallRoute(*transport_, api::kCreate, request, metadata));
  });
}

Sandbox Client::Attach(const SandboxId& id) const {
  return {transport_, CallRoute(*transport_, api::kInfo, {}, {.id = id.text})};
}

std::vector<Sandbox> Client::List(const Labels& labels) const {
  std::vector<Sandbox> sandboxes;
  for (SandboxInfo& info : CallRoute(*transport_, api::kFind, {labels}).sandboxes) {
    sandboxes.push_back({transport_, std::move(info)});
  }
  return sandboxes;
}

CallResult Client::Call(const CallRequest& request, const OperationId& operation) const {
  return PublishIfMissing(request.image, {},
                          [&] { return calls_->Call(api::kCall, request, operation); });
}

Review Client::ReviewChanges(const ReviewRequest& request) const {
  return PublishIfMissing(request.image, request.snapshot.layers(),
                          [&] { return CallRoute(*transport_, api::kReview, request); });
}

void Client::Release(const Holder& holder) const {
  CallRoute(*transport_, api::kRelease, {.holder = holder});
}

void Client::Trim() const { CallRoute(*transport_, api::kTrim, {}); }

NodeInfo Client::Node() const { return CallRoute(*transport_, api::kNode, {}); }

void Client::StopNode() const { CallRoute(*transport_, api::kStopNode, {}); }

}  // namespace dsec
