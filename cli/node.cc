#include <fcntl.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/child.h"
#include "base/lock.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/local.h"
#include "cli/terminal.h"
#include "cluster/node/layer_server.h"
#include "cluster/node/scope.h"
#include "cluster/node/server.h"

namespace dsec {
namespace {

struct ServeOptions {
  bool is_private = false;  // Started by a client, which reads our output until we close it.
  bool in_scope = false;    // Already detached, and in the cgroup that systemd made for us.
};

void Detach() {
  if (Check(fork(), "fork") != 0) _exit(kExitDone);
  setsid();
}

void ExecuteInScope(const ServeOptions& options) {
  std::vector<std::string> argv = ScopeLauncher();
  if (argv.empty()) return;
  argv.insert(argv.end(), {OwnProgram(), "node", "serve", "--in-scope"});
  if (options.is_private) argv.emplace_back("--private");
  execvp(argv[0].c_str(), CStrings(argv).data());
}

int Serve(const ServeOptions& options) {
  const Home home = Home::FromEnvironment();
  const auto announce = [&](const NodeInfo& node) {
    if (options.is_private) {
      const Fd log = Open(home.node_log(), O_WRONLY | O_CREAT | O_TRUNC);
      for (const int output : {STDOUT_FILENO, STDERR_FILENO}) dup2(log.get(), output);
    }
    Say(fmt::format("node {} listens on unix:{}", node.id, home.socket().native()));
  };
  try {
    ServeNode(home, options.is_private ? Tenure::kWhileNeeded : Tenure::kUntilStopped, announce);
  } catch (const Cancelled&) {
    Say("stopped by a signal");
  } catch (const Error& error) {
    // The client that started us wanted a node, and has one.
    if (error.code() != Code::kConflict || !options.is_private) throw;
  }
  return kExitDone;
}

struct StopNodeOptions {
  void Declare(CommandLine /*command*/) {}
};

// Empty if none answers.
std::string RunningNodeId() {
  std::string id;
  if (const std::optional<Client> client = ConnectIfRunning()) {
    BestEffort([&] { id = client->Node().id; });
  }
  return id;
}

int StopNode(const StopNodeOptions& /*options*/) {
  const std::string stopped = RunningNodeId();
  // One that is leaving anyway may hang up first.
  if (const std::optional<Client> client = ConnectIfRunning()) {
    BestEffort([&] { client->StopNode(); });
  }
  const Home home = Home::FromEnvironment();
  if (!Getenv("DSEC_URL").empty() || !exists(home.node_lock())) return kExitDone;
  // It has cleaned up once its lock is free, or a runner has started another in its place.
  for (; Lock::IsHeld(home.node_lock(), 0); SleepFor(2ms)) {
    if (const std::string id = RunningNodeId(); !id.empty() && id != stopped) break;
  }
  return kExitDone;
}

}  // namespace

void AddNode(CommandLine dsec) {
  CommandLine node = dsec.Subcommand("node", "Run the server that owns this machine's sandboxes",
                                     "dsec node serve");
  CommandLine serve = node.Subcommand(
      "serve", "Serve until stopped; otherwise a node starts whenever one is needed",
      "dsec node serve");
  const auto options = std::make_shared<ServeOptions>();
  serve.Flag("--private", options->is_private, "");
  serve.Flag("--in-scope", options->in_scope, "");
  serve.OnRun([options] {
    if (options->is_private && !options->in_scope) Detach();
    if (!options->in_scope) ExecuteInScope(*options);
    return CommandLine::Interruptible([&] { return Serve(*options); })();
  });
  node.Subcommand("serve-layers", "").OnRun([]() -> int { ServeLayers(Home::FromEnvironment()); });
  node.Add("stop", "Stop the node and all its sandboxes", "dsec node stop", StopNode);
}

}  // namespace dsec
