#include "cluster/kubernetes/credential_plugin.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "cluster/kubernetes/api_values.h"

namespace dsec::cluster {
namespace {

constexpr Duration kPluginTimeout = 1min;

Environment PluginEnvironment(const CredentialPlugin& plugin, const KubernetesAccess& access) {
  Json request = {{"apiVersion", plugin.api_version},
                  {"kind", "ExecCredential"},
                  {"spec", {{"interactive", false}}}};
  if (plugin.wants_cluster_info) {
    request["spec"]["cluster"] = {
        {"server", access.server},
        {"tls-server-name", access.tls_server_name},
        {"insecure-skip-tls-verify", access.tls.trusts_any_server},
        {"certificate-authority-data", EncodeBase64(access.tls.authorities)},
        {"proxy-url", access.proxy}};
  }
  Environment environment = plugin.variables;
  environment["KUBERNETES_EXEC_INFO"] = Dump(request);
  environment.merge(CurrentEnvironment());
  return environment;
}

// Returns its stdout.
std::string RunPluginProgram(const CredentialPlugin& plugin, const KubernetesAccess& access) {
  const Fd out = MemoryFile("stdout");
  const Fd err = MemoryFile("stderr");
  std::optional<ProcessExitStatus> ended;
  try {
    ended = ChildProcess({.argv = plugin.argv,
                          .environment = PluginEnvironment(plugin, access),
                          .fds = {-1, out.get(), err.get()}})
                .WaitUntil(After(kPluginTimeout));
  } catch (const Error& error) {
    throw Error(Code::kUnsupported, error.message(), plugin.install_hint);
  }
  if (ended && ended->ok()) return ReadFile(PathOf(out.get()));
  throw Error(Code::kUnsupported,
              fmt::format("it {}: {:.1000}",
                          ended ? fmt::format("exited with {}", ended->status())
                                : "did not finish in " + Format(kPluginTimeout),
                          Trim(ReadFile(PathOf(err.get())))),
              "if it needs you to sign in, first run: kubectl get pods");
}

}  // namespace

PluginCredentials RunCredentialPlugin(const CredentialPlugin& plugin,
                                      const KubernetesAccess& access) {
  return Within(fmt::format("the credential plug-in '{}'", plugin.argv.front()), [&] {
    // A parser's message would quote the output, which is secret.
    const Json printed =
        Json::parse(RunPluginProgram(plugin, access), nullptr, /*allow_exceptions=*/false);
    PluginCredentials credentials{
        TextAt(printed, "/status/token"), TextAt(printed, "/status/clientCertificateData"),
        TextAt(printed, "/status/clientKeyData"), TimeAt(printed, "/status/expirationTimestamp")};
    if (credentials.token.empty() && credentials.client_key.empty()) {
      throw Error(Code::kUnsupported, "it printed no ExecCredential with a token or a key");
    }
    return credentials;
  });
}

}  // namespace dsec::cluster
