#include "cli/client/connect.h"

#include <fmt/format.h>

#include "cli/output/terminal.h"
#include "envspec/build/environment_resolver.h"
#include "envspec/store/image_uploader.h"
#include "sdk/config/runtime_toml.h"

namespace dsec::cli {
namespace {

ClientOptions DefaultClientOptions() {
  ClientOptions options = ClientOptions::FromEnvironment();
  options.idle_connections = 512;  // A job on a large node has hundreds of requests under way.
  options.first_ping_timeout = 10s;
  options.ping_timeout = 1min;
  options.program = OwnExecutablePath();
  return options;
}

}  // namespace

Path OwnExecutablePath() { return std::filesystem::read_symlink("/proc/self/exe"); }

Client Connect() { return Client(envspec::WithPublishing(DefaultClientOptions())); }

Client ConnectForJob(RequestThreads& threads) {
  constexpr Duration kServerReconnectTimeout = 5min;
  ClientOptions options = DefaultClientOptions();
  options.ping_timeout = {};
  if (ServerUrl::Parse(options.url)) options.patience = kServerReconnectTimeout;
  return Client(threads.AddTo(envspec::WithPublishing(std::move(options))));
}

std::optional<Client> ConnectIfRunning() {
  ClientOptions options = DefaultClientOptions();
  if (options.url.empty() && !ConnectUnix(options.home.socket())) return std::nullopt;
  options.program.clear();
  return Client(std::move(options));
}

envspec::EnvironmentResolver ResolverWithProgress(const Client& client, ProgressDisplay& display) {
  return {Home::FromEnvironment(), client, std::bind_front(&ProgressDisplay::Notify, &display),
          std::bind_front(&ProgressDisplay::UpdateBuildSteps, &display)};
}

Sandbox FindSandbox(const std::string& prefix) {
  std::vector<Sandbox> found;
  if (const std::optional<Client> client = ConnectIfRunning(); client && !prefix.empty()) {
    if (Succeeds([&] { found = {client->Attach({prefix})}; })) return found.front();
    found = client->List();
    std::erase_if(found,
                  [&](const Sandbox& sandbox) { return !sandbox.id().text.starts_with(prefix); });
  }
  if (found.size() == 1) return found.front();
  if (found.empty()) {
    throw Error(Code::kNotFound, fmt::format("there is no sandbox '{}'", prefix),
                "list them with: dsec sandbox ls");
  }
  throw Error(Code::kInvalid,
              fmt::format("the id prefix '{}' matches {} sandboxes", prefix, found.size()));
}

Runtime ParseRuntimeOverrides(const std::vector<std::string>& overrides) {
  const Toml document = Toml::Parse({.overrides = overrides});
  document.Allow({"runtime"});
  return ParseRuntime(document);
}

void WarnOfUnenforcedLimits(const SandboxInfo& sandbox) {
  for (const Capability& limit : sandbox.warnings) {
    if (limit.support == FeatureSupportLevel::kMissing || limit.name == "network") {
      PrintMessage(fmt::format("warning: {}: {}", limit.name, limit.detail));
    }
  }
}

Sandbox CreateSandbox(const std::string& environment, const std::vector<std::string>& overrides,
                      const Runtime& fallback) {
  const Client client = Connect();
  ProgressDisplay progress;
  envspec::EnvironmentResolver environments = ResolverWithProgress(client, progress);
  CreateRequest request{.image = environment, .runtime = fallback};
  if (envspec::IsSpecPath(environment)) {
    request.image = environments.BuildIfNeeded(environments.Find(environment, ".", overrides)).text;
  } else {
    request.runtime = fallback.With(ParseRuntimeOverrides(overrides));
    // As in a manifest, the local image wins if the gateway has a different image of the same name.
    if (envspec::ImageStore& store = environments.store();
        store.upstream() != nullptr && client.Node().gateway) {
      const Digest image = store.Resolve(environment);
      const auto there = Offload([&] { return store.upstream()->FindImage(environment); });
      if (there && DigestOf(*there) != image) request.image = image.text;
    }
  }
  Sandbox sandbox = client.Create(request);
  WarnOfUnenforcedLimits(sandbox.info());
  return sandbox;
}

}  // namespace dsec::cli
