#include "cluster/node/server.h"

#include <unistd.h>

#include "base/child.h"
#include "cluster/node/api.h"
#include "sdk/serve.h"

namespace dsec {
namespace {

// Long enough for the next command of a script to find the node still there.
constexpr Duration kLinger = 500ms;
constexpr Duration kLingerCheck = 50ms;

// A node that is leaving has closed its socket, and holds the lock only until it has cleaned up.
Lock ClaimHome(const Home& home) {
  MakeFolders(home.root);
  for (const Deadline deadline = After(2min);; SleepFor(2ms)) {
    if (std::optional<Lock> lock = Lock::Try(home.node_lock(), 0)) return std::move(*lock);
    if (ConnectUnix(home.socket()) || Clock::now() > deadline) {
      throw Error(Code::kConflict, "a node already serves '" + home.root.native() + "'",
                  "stop it with: dsec node stop");
    }
  }
}

}  // namespace

void ServeNode(ServingPlan& plan, const NodeReady& ready) {
  const Home& home = plan.home;
  umask(022);
  const Lock lock = ClaimHome(home);
  const Path scratch = Getenv("DSEC_SCRATCH");
  Node node(home, scratch.empty() ? home.root / "scratch" : scratch, backend::AcquireIds());
  Store store(home);
  std::optional<run_code::Service> service;
  if (plan.run_code) service.emplace(node, store, *plan.run_code);

  FiberGroup serving;
  NodeApi served{
      .node = node, .store = store, .run_code = service ? &*service : nullptr, .leave = [&serving] {
        serving.Cancel();
      }};
  const auto answer = [&](const HttpRequest& request) { return AnswerRequest(served, request); };
  FiberGroup clients;
  Stream listener = ListenUnix(home.socket());
  const Defer close([&] { unlink(home.socket().c_str()); });
  ready(node.Describe(), service ? &service->trial() : nullptr);

  Deadline last_needed = Clock::now();
  // Its fibers use the listener, so they end before that does, even when this one is cancelled.
  const Defer stop_serving([&] { serving.Abort(); });
  serving.Spawn([&] {
    for (;;) {
      const auto client = std::make_shared<HttpConnection>(Accept(listener));
      last_needed = Clock::now();
      clients.Spawn([&answer, client] { client->Serve(answer, FailureResponse); });
    }
  });
  if (plan.listener) serving.Spawn([&] { plan.listener->Serve(answer); });
  if (plan.tenure == Tenure::kWhileNeeded) {
    serving.Spawn([&] {
      for (; Clock::now() < last_needed + kLinger; SleepFor(kLingerCheck)) {
        if (clients.size() > 0 || !node.empty()) last_needed = Clock::now();
      }
      serving.Cancel();
    });
  }
  serving.Join();
}

}  // namespace dsec
