// E2B's routes that create, list, pause, resume and kill sandboxes, and set their timeout and their
// network.

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/net/tcp.h"
#include "base/net/url.h"
#include "cluster/compat/e2b/e2b_routes.h"
#include "cluster/compat/e2b/templates/template_name.h"
#include "cluster/ports/sandbox_token.h"

namespace dsec::cluster::e2b {
namespace {

// The SDK chooses features by this version of E2B's daemon. Later versions have metadata on files.
constexpr const char* kEnvdVersion = "0.5.7";
constexpr Duration kDefaultSandboxTimeout = 300s;
constexpr const char* kAllAddresses = "0.0.0.0/0";

struct E2bNetworkOptions {
  std::optional<bool> allow_internet_access;
  std::vector<std::string> allow_out;
  std::vector<std::string> deny_out;
  bool allow_public_traffic = false;
  bool expose_localhost_ports = true;

  static void Fields(auto& self, auto&& field) {
    field("allow_internet_access", self.allow_internet_access);
    field("allowOut", self.allow_out);
    field("denyOut", self.deny_out);
    field("allowPublicTraffic", self.allow_public_traffic);
    field("exposeLocalhostPorts", self.expose_localhost_ports);
  }
};

// The body of every request here. Each route allows only some of its keys.
struct E2bSandboxOptions {
  std::string template_id;
  Duration timeout = kDefaultSandboxTimeout;
  std::optional<double> cpus;
  std::optional<uint32_t> memory_mb;
  bool auto_pause = false;
  bool keeps_memory = true;
  std::optional<bool> allow_internet_access;
  E2bNetworkOptions network;
  Labels metadata;
  Variables env;

  static void Fields(auto& self, auto&& field) {
    field("templateID", self.template_id);
    field("timeout", self.timeout);
    field("cpuCount", self.cpus);
    field("memoryMB", self.memory_mb);
    field("autoPause", self.auto_pause);
    field("autoPauseMemory", self.keeps_memory);
    field("memory", self.keeps_memory);
    field("allow_internet_access", self.allow_internet_access);
    field("network", self.network);
    field("metadata", self.metadata);
    field("envVars", self.env);
  }
};

E2bSandboxOptions ReadSandboxOptions(const E2bRequest& request,
                                     std::initializer_list<std::string_view> served) {
  const std::string body = request.ReadBody();
  auto options = ParseMessage<E2bSandboxOptions>(body);
  if (body.empty()) return options;
  const Json json = ParseJson(body);
  RefuseOtherKeys(json, served);
  RefuseOtherKeys(json.value("network", Json()),
                  {"allowOut", "denyOut", "allowPublicTraffic", "exposeLocalhostPorts"});
  if (!options.keeps_memory) ThrowNotServed("pausing or resuming of only the filesystem");
  if (!options.network.expose_localhost_ports)
    ThrowNotServed("option 'exposeLocalhostPorts: false'");
  return options;
}

// In E2B, what is allowed wins over what is denied, and everything else is allowed.
Network NetworkPolicyOf(const E2bNetworkOptions& options) {
  const bool denies_all = std::ranges::count(options.deny_out, kAllAddresses) > 0 ||
                          !options.allow_internet_access.value_or(true);
  if (!denies_all && !options.deny_out.empty()) {
    ThrowNotServed(
        "option 'denyOut' for single addresses: deny 0.0.0.0/0, and list what is allowed");
  }
  if (options.allow_out.empty())
    return {.mode = denies_all ? NetworkMode::kNone : NetworkMode::kPublic};
  Network policy{NetworkMode::kAllowlist, options.allow_out};
  if (!denies_all) policy.allow.emplace_back("public");
  return policy;
}

// The SDK reaches a sandbox's port at PORT-ID.DOMAIN. Without a domain, it would send the sandbox's
// tokens to E2B's own.
std::string SandboxDomainFor(const HttpRequest& request) {
  std::string host = request.Header("host");
  if (host.starts_with("api.")) return host.substr(host.find('.') + 1);
  const std::optional<WebUrl> url = WebUrl::Parse("http://" + host);
  const std::optional<IpAddress> address = url ? IpAddress::Parse(url->host) : std::nullopt;
  // Many resolvers lead every name beneath localhost to loopback.
  return address && address->is_loopback() ? fmt::format("localhost:{}", url->port) : host;
}

Json DescribeForE2b(const SandboxInfo& info) {
  const double end = info.expires.value_or(UnixTime() + Seconds(info.idle_timeout));
  Json network = {{"allowPublicTraffic", info.public_ports}};
  if (info.network.mode == NetworkMode::kAllowlist) {
    network.update({{"allowOut", info.network.allow}, {"denyOut", Json::array({kAllAddresses})}});
  }
  const bool pauses = info.lifetime && info.lifetime->pauses;
  const std::vector<std::string_view> name = Split(info.image, ':');
  const std::string template_id(name.back() == kDefaultTemplateTag ? name.front() : info.image);
  return {{"sandboxID", info.id.text},
          {"clientID", NodeOf(info.id)},
          {"templateID", template_id},
          {"alias", template_id},
          {"envdVersion", kEnvdVersion},
          {"state", std::string(NameOf(info.state))},
          {"startedAt", FormatTimestamp(info.created)},
          {"endAt", FormatTimestamp(end)},
          {"expiresAt", nullptr},
          {"pausedRetentionSeconds", nullptr},
          {"cpuCount", static_cast<int>(std::ceil(info.cpus))},
          {"memoryMB", info.memory.count / MiB(1).count},
          {"diskSizeMB", info.disk.count / MiB(1).count},
          {"metadata", info.labels},
          {"allowInternetAccess", info.network.mode != NetworkMode::kNone},
          {"network", network},
          {"lifecycle", {{"autoResume", true}, {"onTimeout", pauses ? "pause" : "kill"}}}};
}

HttpResponse SandboxWithTokens(const E2bRequest& request, int status, const SandboxInfo& info) {
  const std::string key = request.service.SigningKeyOf(info.id);
  Json body = DescribeForE2b(info);
  body["domain"] = SandboxDomainFor(request.http);
  body["envdAccessToken"] =
      IssueSandboxToken(key, SandboxTokenPurpose::kCommandsAndFiles, info.id, request.token);
  body["trafficAccessToken"] =
      IssueSandboxToken(key, SandboxTokenPurpose::kPorts, info.id, request.token);
  return JsonResponse(status, body);
}

SandboxCaller CallerOfPath(const E2bRequest& request) {
  return {request.service, request.token, {request.parameters.at(0)}};
}

HttpResponse CreateE2bSandbox(const E2bRequest& request) {
  E2bSandboxOptions options = ReadSandboxOptions(
      request, {"templateID", "timeout", "cpuCount", "memoryMB", "autoPause", "autoPauseMemory",
                "autoResume", "secure", "allow_internet_access", "network", "metadata", "envVars"});
  const auto [image, defaults] = UseTemplate(options.template_id, [&](const std::string& name) {
    return std::pair(name, request.service.FindImage(request.token, name).runtime);
  });
  // The lifetime takes the place of the idle timeout.
  CreateRequest create{
      .image = image,
      .runtime =
          Runtime{.env = options.env, .cpus = options.cpus, .idle_timeout = kLongestDuration},
      .labels = options.metadata,
      .lifetime = Lifetime{options.timeout, options.auto_pause},
      .public_ports = options.network.allow_public_traffic};
  if (options.memory_mb) create.runtime.memory = MiB(*options.memory_mb);
  if (!defaults.env.contains("USER"))
    create.runtime.env.emplace("USER", defaults.user.value_or("root"));
  // E2B's default, the internet, must not widen the policy that an image has.
  E2bNetworkOptions& network = options.network;
  network.allow_internet_access = options.allow_internet_access;
  if (!defaults.network || network.allow_internet_access || !network.allow_out.empty() ||
      !network.deny_out.empty()) {
    create.runtime.network = NetworkPolicyOf(network);
  }
  HttpHeaders headers;
  if (const std::string key = request.http.Header(api::kOperationHeader); !key.empty()) {
    headers.emplace(api::kOperationHeader, HexOf(DigestOf(key)));
  }
  return SandboxWithTokens(request, 201,
                           request.service.Call(request.token, api::kCreate, {}, create, headers));
}

// It resumes a paused sandbox, and never shortens the time that a running one has left. A sandbox
// that was not created through E2B's API gets no lifetime.
HttpResponse ConnectToE2bSandbox(const E2bRequest& request) {
  const Duration timeout = ReadSandboxOptions(request, {"timeout", "memory", "autoPause"}).timeout;
  const SandboxCaller caller = CallerOfPath(request);
  SandboxInfo info = caller.InfoIfAlive();
  const bool is_paused = info.state == SandboxState::kPaused;
  if (info.lifetime && (is_paused || info.expires < UnixTime() + Seconds(timeout))) {
    info = caller.Call(api::kLifetime, {timeout, info.lifetime->pauses});
  }
  if (is_paused) caller.Call(api::kResume);
  info.state = SandboxState::kRunning;
  return SandboxWithTokens(request, is_paused ? 201 : 200, info);
}

HttpResponse SetE2bTimeout(const E2bRequest& request) {
  const Duration timeout = ReadSandboxOptions(request, {"timeout"}).timeout;
  const SandboxCaller caller = CallerOfPath(request);
  caller.Call(api::kLifetime, {timeout, caller.InfoIfAlive().lifetime.value_or(Lifetime()).pauses});
  return {.status = 204};
}

HttpResponse PauseE2bSandbox(const E2bRequest& request) {
  ReadSandboxOptions(request, {"memory", "requireHealthyGuest"});
  const SandboxCaller caller = CallerOfPath(request);
  if (caller.InfoIfAlive().state == SandboxState::kPaused) {
    throw Error(Code::kConflict, "the sandbox is paused already");
  }
  caller.Call(api::kPause);
  return {.status = 204};
}

HttpResponse KillE2bSandbox(const E2bRequest& request) {
  const SandboxCaller caller = CallerOfPath(request);
  caller.Call(api::kInfo);  // Unlike kStop, it fails if there is no such sandbox.
  caller.Call(api::kStop);
  return {.status = 204};
}

HttpResponse SetE2bNetwork(const E2bRequest& request) {
  const std::string body = request.ReadBody();
  RefuseOtherKeys(ParseJson(body), {"allow_internet_access", "allowOut", "denyOut"});
  CallerOfPath(request).Call(api::kNetwork, NetworkPolicyOf(ParseMessage<E2bNetworkOptions>(body)));
  return {.status = 204};
}

// Sorts as the sandboxes' times of creation do, and serves as the token of the next page.
std::string ListPositionOf(const SandboxInfo& info) {
  return fmt::format("{:018.6f}_{}", info.created, info.id.text);
}

bool MatchesListQuery(const SandboxInfo& info, const std::string& states,
                      const std::string& image) {
  return (info.state == SandboxState::kRunning || info.state == SandboxState::kPaused) &&
         (states.empty() || Contains(states, NameOf(info.state))) &&
         (image.empty() || info.image == image || info.image.starts_with(image + ":"));
}

HttpResponse ListE2bSandboxes(const E2bRequest& request) {
  constexpr size_t kDefaultPageSize = 100;
  if (!request.Query("startedAfter").empty()) ThrowNotServed("filter 'startedAfter'");
  FindRequest find;
  for (const auto& [key, value] : ParseUrlQuery(request.Query("metadata"))) {
    find.labels[UnescapeUrlText(key)] = UnescapeUrlText(value);  // The SDK escapes them twice.
  }
  const bool is_ascending = request.Query("order") == "asc";
  const auto comes_before = [is_ascending](const std::string& one, const std::string& other) {
    return is_ascending ? one < other : one > other;
  };
  const std::string states = request.Query("state");
  const std::string image = request.Query("template");
  const std::string after = request.Query("nextToken");
  std::map<std::string, SandboxInfo, decltype(comes_before)> listed(comes_before);
  for (SandboxInfo& info : request.service.Call(request.token, api::kFind, {}, find).sandboxes) {
    const std::string position = ListPositionOf(info);
    if (MatchesListQuery(info, states, image) && (after.empty() || comes_before(after, position))) {
      listed[position] = std::move(info);
    }
  }
  const size_t limit =
      std::max<size_t>(ParseNumber<size_t>(request.Query("limit")).value_or(kDefaultPageSize), 1);
  Json page = Json::array();
  std::string last;
  for (auto each = listed.begin(); each != listed.end() && page.size() < limit; ++each) {
    page.push_back(DescribeForE2b(each->second));
    last = each->first;
  }
  HttpResponse response = JsonResponse(200, page);
  if (listed.size() > limit) response.headers["x-next-token"] = last;
  return response;
}

HttpResponse DescribeE2bSandbox(const E2bRequest& request) {
  return SandboxWithTokens(request, 200, CallerOfPath(request).InfoIfAlive());
}

}  // namespace

// Earlier versions of the SDK use the paths without /v2.
std::vector<E2bRoute> SandboxRoutes() {
  return {{"POST", "/v2/sandboxes", CreateE2bSandbox},
          {"POST", "/sandboxes", CreateE2bSandbox},
          {"GET", "/v2/sandboxes", ListE2bSandboxes},
          {"GET", "/sandboxes/{}", DescribeE2bSandbox},
          {"DELETE", "/sandboxes/{}", KillE2bSandbox},
          {"POST", "/v2/sandboxes/{}/connect", ConnectToE2bSandbox},
          {"POST", "/sandboxes/{}/connect", ConnectToE2bSandbox},
          {"POST", "/sandboxes/{}/timeout", SetE2bTimeout},
          {"POST", "/sandboxes/{}/pause", PauseE2bSandbox},
          {"PUT", "/sandboxes/{}/network", SetE2bNetwork}};
}

}  // namespace dsec::cluster::e2b
