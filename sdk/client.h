// The C++ SDK's client for sandboxes. Users' programs, the runner, the image builder and the CLI
// use it.
//
//   Client client;
//   OwnedSandbox sandbox(client.Create({.image = "python"}));
//   sandbox.WriteFile("hello.py", "print('hello')");
//   ExecResult result = sandbox.Exec({.argv = {"python3", "hello.py"}, .timeout = 5s});
//
// Calls block the thread, or only the fiber (base/fiber/fiber.h), and throw Error. A command that
// fails does not throw: its ExecResult says what happened.

#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sdk/api/routes.h"
#include "sdk/client/transport.h"

namespace dsec {

class RouteCaller;

// A handle to a sandbox. Copies refer to the same sandbox, and destroying a handle does not stop
// it.
//
// A call that takes an OperationId can be repeated with the same id, even by another process, and
// then returns the result of the first call. The node keeps that result until it is acknowledged.
class Sandbox {
 public:
  [[nodiscard]] const SandboxId& id() const;
  // The information from when the sandbox was created or attached. It is not refreshed.
  [[nodiscard]] const SandboxInfo& info() const;

  ExecResult Exec(const Command& command, const OperationId& operation = {}) const;
  // Starts a command in the background, and returns its process number for Receive and Send.
  [[nodiscard]] int64_t Start(const StartRequest& request) const;
  [[nodiscard]] Received Receive(const ReceiveRequest& request) const;
  // Returns once the process has taken the input.
  void Send(const SendRequest& request) const;
  // The names of the running processes, except idle shells.
  [[nodiscard]] std::vector<std::string> Running() const;

  void WriteFile(const std::string& path, std::string_view content) const;
  [[nodiscard]] std::string ReadFile(const std::string& path, Bytes limit = MiB(100)) const;
  // Splits large `request.data` into several requests.
  void Put(PutRequest request) const;
  [[nodiscard]] FilePiece Get(const GetRequest& request) const;
  [[nodiscard]] FileInfo Stat(const std::string& path) const;

  // Any later request that needs the sandbox's processes resumes the sandbox.
  Paused Pause() const;
  void Resume() const;
  // For a sandbox with `defer_gpus`. Throws kBusy if they stay in use for some seconds.
  void AcquireGpus() const;
  // Restarts the idle timeout, without resuming a paused sandbox.
  void Renew() const;
  // Does nothing if it is already gone.
  void Stop() const;

  [[nodiscard]] std::vector<Change> Diff() const;
  [[nodiscard]] std::optional<Snapshot> TakeSnapshot(const SnapshotRequest& request) const;
  Packed Pack(const PackRequest& request) const;
  [[nodiscard]] std::vector<Sandbox> Fork(int count) const;

  // Connections that the new policy forbids are closed.
  SandboxInfo SetNetwork(const Network& network) const;
  // All incidents so far. It works even after the sandbox has crashed.
  [[nodiscard]] std::vector<Incident> Incidents() const;
  // Waits for an HTTP request from the sandbox (api/relay.h). Empty if none arrives in time.
  [[nodiscard]] std::optional<RelayedCall> AwaitCall(const NextCallRequest& request) const;
  void Answer(const CallAnswer& answer) const;

  // Opens a TCP connection to a server in the sandbox. Throws kConflict if the port is closed.
  [[nodiscard]] std::unique_ptr<ByteStream> ConnectToPort(uint16_t port) const;
  // The token with which any HTTP client can reach the sandbox's ports (api/network.h).
  [[nodiscard]] std::string GetPortToken() const;

  // For a sandbox and its services (api/services.h).
  void Mount(const MountRequest& request) const;
  [[nodiscard]] EntrypointStarted StartEntrypoint(const EntrypointRequest& request) const;

  // Only a full VM supports these three calls.
  [[nodiscard]] Screenshot TakeScreenshot() const;
  void PressKeys(const KeysRequest& request) const;
  void UseMouse(const MouseRequest& request) const;

  // Tells the node, with the next request, that the operation's result is no longer needed.
  void Acknowledge(const OperationId& operation) const;

 private:
  friend class Client;
  struct State;

  Sandbox(std::shared_ptr<Transport> transport, SandboxInfo info);

  template <class Request, class Reply>
  Reply Call(const api::Route<Request, Reply>& route, const Request& request,
             const OperationId& operation = {}) const;

  std::shared_ptr<State> state_;
};

// A handle whose destructor stops the sandbox.
class OwnedSandbox : public Sandbox {
 public:
  explicit OwnedSandbox(Sandbox sandbox) : Sandbox(std::move(sandbox)) {}
  OwnedSandbox(OwnedSandbox&& other) noexcept
      : Sandbox(other.Disown()) {}  // NOLINT(performance-move-constructor-init)
  OwnedSandbox& operator=(OwnedSandbox&&) = delete;
  ~OwnedSandbox();

  // Gives up ownership, so that the sandbox keeps running.
  Sandbox Disown();

 private:
  bool owned_ = true;
};

// Safe to share among threads or fibers.
class Client {
 public:
  explicit Client(ClientOptions options = ClientOptions::FromEnvironment());

  // Throws kBusy while the node is full.
  [[nodiscard]] Sandbox Create(const CreateRequest& request,
                               const OperationId& operation = {}) const;
  // Throws kLost if there is no such sandbox.
  [[nodiscard]] Sandbox Attach(const SandboxId& id) const;
  // The sandboxes that have all of `labels`.
  [[nodiscard]] std::vector<Sandbox> List(const Labels& labels = {}) const;

  // Runs one command in a sandbox of its own, which is gone when this returns. Throws kBusy while
  // the node has no room, and kCrashed if the command destroys the sandbox.
  [[nodiscard]] CallResult Call(const CallRequest& request,
                                const OperationId& operation = {}) const;

  // Throws kTooLarge if the changes are too many to list.
  [[nodiscard]] Review ReviewChanges(const ReviewRequest& request) const;
  // Deletes the layers that only `holder` kept.
  void Release(const Holder& holder) const;
  // Tells the node to remove its own copies of layers that the store no longer has.
  void Trim() const;

  [[nodiscard]] NodeInfo Node() const;
  // Stops the node's sandboxes and then the node.
  void StopNode() const;

  // Lets CallRoute (client/route_caller.h) call routes that have no method here, such as those of
  // api/cluster.h.
  [[nodiscard]] Transport& transport() const { return *transport_; }

 private:
  template <class Body>
  auto PublishIfMissing(const std::string& image, const std::vector<Digest>& layers,
                        const Body& body) const;

  std::shared_ptr<Transport> transport_;
  std::shared_ptr<RouteCaller> calls_;
};

}  // namespace dsec
