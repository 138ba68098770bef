#include <fcntl.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/child.h"
#include "base/lock.h"
#include "base/signals.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/local.h"
#include "cli/terminal.h"
#include "cluster/node/layer_server.h"
#include "cluster/node/scope.h"
#include "cluster/node/server.h"
#include "envspec/environments.h"

namespace dsec {
namespace {

// Many times what a private node lingers for, unless someone else has come to use it.
constexpr Duration kBuildNodePatience = 10s;

struct ServeOptions {
  std::string listen;
  std::string run_code;
  std::vector<std::string> overrides;
  bool is_private = false;  // Started by a client, which reads our output until we close it.
  bool in_scope = false;    // Already detached, and in the cgroup that systemd made for us.

  void Declare(CommandLine command) {
    command.Optional("--listen", listen,
                     "Also serve at HOST:PORT, to clients that have $DSEC_TOKEN");
    command.Optional(
        "--run-code", run_code,
        "Answer POST /run_code in this environment: a spec's file, or an image's name");
    command.Overrides(overrides);
    command.Flag("--private", is_private, "");
    command.Flag("--in-scope", in_scope, "");
  }

  // `argv`, followed by the command that has these options.
  [[nodiscard]] std::vector<std::string> AppendedTo(std::vector<std::string> argv) const {
    argv.insert(argv.end(), {OwnProgram(), "node", "serve"});
    if (!listen.empty()) argv.push_back("--listen=" + listen);
    if (!run_code.empty()) argv.push_back("--run-code=" + run_code);
    for (const std::string& each : overrides) argv.push_back("--set=" + each);
    if (is_private) argv.emplace_back("--private");
    if (in_scope) argv.emplace_back("--in-scope");
    return argv;
  }
};

void Detach() {
  if (Check(fork(), "fork") != 0) _exit(kExitDone);
  setsid();
}

// Checks all that can be checked before a node starts, and takes the port.
ServingPlan PlanServing(const ServeOptions& options) {
  if (options.listen.empty() && !options.run_code.empty()) {
    throw Error(Code::kInvalid, "--run-code needs an address", "add: --listen 127.0.0.1:8080");
  }
  if (options.run_code.empty() && !options.overrides.empty()) {
    throw Error(Code::kInvalid, "--set is for the environment of --run-code");
  }
  ServingPlan plan{.home = Home::FromEnvironment(),
                   .tenure = options.is_private ? Tenure::kWhileNeeded : Tenure::kUntilStopped};
  if (!options.listen.empty()) plan.listener.emplace(options.listen, Getenv("DSEC_TOKEN"));
  if (!options.run_code.empty()) {
    plan.run_code = run_code::Offer{
        .image = options.run_code,
        .runtime = NamesSpecFile(options.run_code) ? Runtime() : RuntimeOf(options.overrides),
        .settings = run_code::Settings::Of(plan.home)};
  }
  return plan;
}

// A build leaves threads behind, which a node's process may not have, and it cannot run in the
// namespaces that a node moves to. So it comes first, and the program then starts afresh.
[[noreturn]] void BuildAndExecuteAgain(ServeOptions options, const Home& home) {
  const Spec spec = ParseSpec(TomlSource::Read(options.run_code, options.overrides));
  RunInterruptibly([&] {
    const bool had_node = ConnectUnix(home.socket()).has_value();
    {
      // Whatever DSEC_URL says: it may well name the address that we do not answer at yet.
      const Client client(ClientOptions{.home = home, .program = OwnProgram()});
      options.run_code = Environments(home, client, Say).Build(spec).digest.text;
    }
    if (had_node || !exists(home.node_lock())) return;
    // The private node that the build started is about to leave.
    const Deadline deadline = After(kBuildNodePatience);
    while (Lock::IsHeld(home.node_lock(), 0) && Clock::now() < deadline) SleepFor(10ms);
  });
  options.overrides.clear();
  const std::vector<std::string> argv = options.AppendedTo({});
  execv(argv[0].c_str(), CStrings(argv).data());
  throw SystemError("run", argv[0]);
}

void ExecuteInScope(ServeOptions options) {
  const std::vector<std::string> launcher = ScopeLauncher();
  if (launcher.empty()) return;
  options.in_scope = true;
  const std::vector<std::string> argv = options.AppendedTo(launcher);
  execvp(argv[0].c_str(), CStrings(argv).data());
}

void AnnounceNode(const ServingPlan& plan, const NodeInfo& node, const SandboxInfo* trial) {
  if (plan.tenure == Tenure::kWhileNeeded) {
    const Fd log = Open(plan.home.node_log(), O_WRONLY | O_CREAT | O_TRUNC);
    for (const int output : {STDOUT_FILENO, STDERR_FILENO}) dup2(log.get(), output);
  }
  if (trial != nullptr) {
    WarnOfLimits(*trial);
    Say(fmt::format("/run_code runs on image {}, with the {} backend and {}",
                    Abbreviate(trial->digest), NameOf(trial->backend),
                    Count(plan.run_code->settings.slots, "slot")));
  }
  Say(fmt::format("node {} listens on unix:{}", node.id, plan.home.socket().native()));
  if (!plan.listener) return;
  if (!plan.listener->is_on_loopback()) {
    Say("warning: the token and all else cross the network unencrypted");
  }
  Say(fmt::format("node {} listens on {}", node.id, plan.listener->url()));
}

int Serve(const ServeOptions& options) {
  if (options.is_private && !options.in_scope) Detach();
  ServingPlan plan = PlanServing(options);
  if (NamesSpecFile(options.run_code)) BuildAndExecuteAgain(options, plan.home);
  if (!options.in_scope) ExecuteInScope(options);
  RunInterruptibly([&] {
    try {
      ServeNode(plan, [&](const NodeInfo& node, const SandboxInfo* trial) {
        AnnounceNode(plan, node, trial);
      });
    } catch (const Cancelled&) {
      Say("stopped by a signal");
    } catch (const Error& error) {
      // The client that started us wanted a node, and has one.
      if (error.code() != Code::kConflict || !options.is_private) throw;
    }
  });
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
      "dsec node serve --listen 127.0.0.1:8080 --run-code python.toml");
  const auto options = std::make_shared<ServeOptions>();
  options->Declare(serve);
  serve.OnRun([options] { return Serve(*options); });
  node.Subcommand("serve-layers", "").OnRun([]() -> int { ServeLayers(Home::FromEnvironment()); });
  node.Add("stop", "Stop the node and all its sandboxes", "dsec node stop", StopNode);
}

}  // namespace dsec
