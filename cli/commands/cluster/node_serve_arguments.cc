#include "cli/commands/cluster/node_serve_arguments.h"

#include <unistd.h>

#include "cli/client/gateway_client.h"
#include "cli/client/request_threads.h"
#include "cli/commands/logs.h"
#include "envspec/spec/spec.h"

namespace dsec::cli {
namespace {

// How long a node keeps retrying an unreachable gateway when it downloads or uploads a layer.
constexpr Duration kGatewayReconnectTimeout = 2min;

// Returns this user's folder in $TMPDIR or /var/tmp. Anyone may write there, so this checks that
// another user did not create the folder first.
Path UserTemporaryFolder() {
  const Path temporary = Getenv("TMPDIR");
  Path folder = (temporary.empty() ? "/var/tmp" : temporary) / fmt::format("dsec-{}", geteuid());
  MakeFolders(folder);
  struct stat status{};
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != geteuid()) {
    throw Error(Code::kConflict, "'" + folder.native() + "' is not a folder that this user owns",
                "set DSEC_SCRATCH");
  }
  return folder;
}

cluster::NodeOptions MakeNodeOptions(const NodeServeArguments& options,
                                     std::optional<ScratchFolder>& temporary_home) {
  Path scratch = Getenv("DSEC_SCRATCH");
  if (options.temporary_home) {
    if (scratch.empty()) scratch = UserTemporaryFolder();
    const Path homes = absolute(scratch) / "homes";
    ScratchFolder::Abandoned(homes);
    setenv("DSEC_HOME", temporary_home.emplace(homes).path().c_str(), 1);
  }
  const Home home = Home::FromEnvironment();
  return {.home = home,
          .scratch = scratch.empty() ? NodeScratchRoot(home) : scratch,
          .name = options.name.empty() ? HostName() : options.name,
          .backends = ParseEnumNames<BackendKind>("--backends", options.backends),
          .threads = ThreadCountFromEnvironment("DSEC_NODE_THREADS")};
}

// The node only starts listening later, because the process may first execute itself again, which
// would close the port.
ListenerConfig NodeListenerConfig(const NodeServeArguments& options) {
  ListenerConfig listening = options.listen.Resolve();
  listening.listens_later = true;
  return listening;
}

// Adds the settings for --join to `plan`. The node sends its certificate to the gateway, so with an
// https gateway a self-signed certificate is enough, and the user need not provide one.
void AddJoinOptions(const NodeServeArguments& options, cluster::NodeServerOptions& plan) {
  options.listen.RequireSecureJoinUrl(options.join);
  const ServerUrl gateway = ServerUrl::Parse(options.join).value_or(ServerUrl());
  const HostAndPort bound =
      Within("--listen", [&] { return HostAndPort::Parse(options.listen.address); });
  std::string host = options.advertise.empty() ? bound.host : options.advertise;
  if (options.advertise.empty() && bound.is_any()) {
    host = OwnAddressTowards(ResolveEndpoint(gateway.address.Text()).front()).Text();
  }
  ListenerConfig listening = NodeListenerConfig(options);
  if (!listening.tls && gateway.is_secure) listening.tls = TlsIdentity::SelfSigned(host);
  ServerUrl url = plan.listener.emplace(listening).url();
  url.address.host = host;

  cluster::JoinOptions join{
      .gateway = ClientOptions::FromEnvironment(),
      .contact = cluster::NodeContact{url.Text(), listening.tls ? listening.tls->certificates : "",
                                      RandomHex(48)},
      .allocation = options.in_pod ? options.name : Getenv("SLURM_JOB_ID")};
  join.gateway.url = options.join;
  join.gateway.patience = kGatewayReconnectTimeout;
  if (!options.orphan_timeout.empty()) {
    join.orphan_timeout =
        Within("--orphan-timeout", [&] { return ParseDuration(options.orphan_timeout); });
  }
  if (!options.drain_timeout.empty()) {
    join.drain_timeout =
        Within("--drain-timeout", [&] { return ParseDuration(options.drain_timeout); });
  }
  // Slurm sends its SIGTERM to the sandboxes too, so they have nothing left to save.
  if (!options.in_pod && !join.allocation.empty()) join.drain_timeout = 0s;
  plan.node.upstream = std::make_shared<envspec::GatewayStoreClient>(join.gateway);
  plan.join = std::move(join);
}

void RequireTogether(bool is_given, const char* option, bool is_present, const char* other,
                     const char* example) {
  if (!is_given || is_present) return;
  throw Error(Code::kInvalid, fmt::format("{} needs {}", option, other),
              fmt::format("add: {}", example));
}

}  // namespace

void NodeServeArguments::Declare(CommandLine command) {
  listen.Declare(command, "Also serve at HOST:PORT, to clients that have $DSEC_TOKEN");
  command.Optional("--join", join, "Join the gateway at this URL, authenticating with $DSEC_TOKEN");
  command.Optional("--advertise", advertise,
                   "The host name or address at which the gateway reaches this node");
  command.Optional("--orphan-timeout", orphan_timeout,
                   "Stop once the gateway has been unreachable for this long");
  command.Optional("--drain-timeout", drain_timeout,
                   "After SIGTERM, wait this long for sandboxes to move away (default: 1m)");
  command.Optional("--name", name,
                   "The node's name in results and in a cluster (default: the host name)");
  command.Repeated("--backends", backends, "Enable only these backends, such as: container,fncall");
  command.Optional("--run-code", run_code,
                   "Answer POST /run_code in this environment: a spec file or an image name");
  command.Flag("--e2b", e2b, "Also serve E2B's API, accepting $DSEC_TOKEN as the API key");
  command.Overrides(overrides);
  command.Flag("--private", is_private, "");
  command.Flag("--in-scope", in_scope, "");
  command.Flag("--passing-home", temporary_home, "");
  command.Flag("--in-pod", in_pod, "");
}

std::vector<std::string> NodeServeArguments::AppendedTo(std::vector<std::string> argv) const {
  argv.insert(argv.end(), {OwnExecutablePath(), "node", "serve"});
  std::ranges::move(listen.Arguments(), std::back_inserter(argv));
  const auto add = [&](const char* option, const std::string& value) {
    if (!value.empty()) argv.push_back(fmt::format("{}={}", option, value));
  };
  add("--join", join);
  add("--advertise", advertise);
  add("--orphan-timeout", orphan_timeout);
  add("--drain-timeout", drain_timeout);
  add("--name", name);
  for (const std::string& each : backends) add("--backends", each);
  add("--run-code", run_code);
  for (const std::string& each : overrides) add("--set", each);
  if (e2b) argv.emplace_back("--e2b");
  if (is_private) argv.emplace_back("--private");
  if (in_scope) argv.emplace_back("--in-scope");
  if (temporary_home) argv.emplace_back("--passing-home");
  if (in_pod) argv.emplace_back("--in-pod");
  return argv;
}

cluster::NodeServerOptions MakeNodeServerOptions(const NodeServeArguments& options,
                                                 std::optional<ScratchFolder>& temporary_home) {
  const bool listens = !options.listen.address.empty();
  const bool joins = !options.join.empty();
  RequireTogether(!options.run_code.empty(), "--run-code", listens, "an address",
                  "--listen 127.0.0.1:8080");
  RequireTogether(options.e2b, "--e2b", listens, "an address", "--listen 127.0.0.1:8080");
  RequireTogether(joins, "--join", listens, "an address", "--listen 0.0.0.0:8701");
  RequireTogether(!options.advertise.empty(), "--advertise", joins, "a gateway", "--join URL");
  RequireTogether(!options.orphan_timeout.empty(), "--orphan-timeout", joins, "a gateway",
                  "--join URL");
  RequireTogether(!options.drain_timeout.empty(), "--drain-timeout", joins, "a gateway",
                  "--join URL");
  if (options.run_code.empty() && !options.overrides.empty()) {
    throw Error(Code::kInvalid,
                "--set needs --run-code, because it overrides keys of that environment's spec");
  }
  cluster::NodeServerOptions plan{.node = MakeNodeOptions(options, temporary_home),
                                  .lifetime = options.is_private
                                                  ? cluster::NodeExitPolicy::kWhileNeeded
                                                  : cluster::NodeExitPolicy::kUntilStopped};
  plan.log_file = NodeLogFile(plan.node.home);
  if (options.e2b) plan.e2b_program = OwnExecutablePath();
  if (listens) plan.token = RequireToken(TokenFromEnvironment());
  if (joins) {
    AddJoinOptions(options, plan);
  } else if (listens) {
    plan.listener.emplace(NodeListenerConfig(options));
  }
  if (!options.run_code.empty()) {
    plan.run_code = cluster::run_code::RunCodeOptions{
        .image = options.run_code,
        .runtime = envspec::IsSpecPath(options.run_code) ? Runtime()
                                                         : ParseRuntimeOverrides(options.overrides),
        .settings = cluster::run_code::RunCodeSettings::Of(plan.node.home)};
  }
  return plan;
}

Path NodeScratchRoot(const Home& home) {
  const Path scratch = Getenv("DSEC_SCRATCH");
  return scratch.empty() ? home.root / "scratch" : scratch;
}

}  // namespace dsec::cli
