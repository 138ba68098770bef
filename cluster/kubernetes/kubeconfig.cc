#include "cluster/kubernetes/kubeconfig.h"

#include <yaml-cpp/yaml.h>

#include <fmt/format.h>

#include "base/codec/digest.h"
#include "base/error.h"
#include "base/net/tcp.h"
#include "base/net/url.h"
#include "base/text.h"

namespace dsec::cluster {
namespace {

constexpr Bytes kLargestKubeconfig = MiB(16);

// A mapping in a kubeconfig, with the file that its relative paths start from.
struct KubeconfigTable {
  YAML::Node node;
  Path file;

  [[nodiscard]] bool Has(const char* key) const {
    return node.IsMap() && node[key].IsDefined() && !node[key].IsNull();
  }
  [[nodiscard]] std::string Text(const char* key) const {
    return Has(key) ? node[key].as<std::string>() : "";
  }
  [[nodiscard]] bool Flag(const char* key) const { return Has(key) && node[key].as<bool>(); }
  [[nodiscard]] KubeconfigTable Table(const char* key) const {
    return {Has(key) ? node[key] : YAML::Node(), file};
  }
  template <class T>
  [[nodiscard]] std::vector<T> List(const char* key) const {
    return Has(key) ? node[key].as<std::vector<T>>() : std::vector<T>();
  }
  [[nodiscard]] Path FileNamed(const char* key) const {
    return Text(key).empty() ? Path() : absolute(file).parent_path() / Text(key);
  }
  // The PEM text that KEY-data holds in base64, or else that of the file that KEY names.
  [[nodiscard]] std::string Pem(const std::string& key) const {
    return Within(file.native() + ": " + key, [&] {
      std::string data = Text((key + "-data").c_str());
      std::erase_if(data, [](char each) { return each == '\n' || each == ' '; });
      if (!data.empty()) return DecodeBase64(data);
      const Path named = FileNamed(key.c_str());
      return named.empty() ? "" : ReadAll(OpenInput(named).get(), kLargestKubeconfig);
    });
  }
};

using KubeconfigFiles = std::vector<KubeconfigTable>;

std::string VariableOf(const Environment& environment, const char* name) {
  return environment.contains(name) ? environment.at(name) : "";
}

// As kubectl does, this skips the files that do not exist.
KubeconfigFiles ReadKubeconfigFiles(const Environment& environment) {
  const std::string listed = VariableOf(environment, "KUBECONFIG");
  const std::string usual = VariableOf(environment, "HOME") + "/.kube/config";
  KubeconfigFiles files;
  for (const Path file :
       listed.empty() ? std::vector<std::string_view>{usual} : Words(listed, ":")) {
    if (std::error_code ignored; !exists(file, ignored)) continue;
    try {
      files.push_back({YAML::Load(ReadAll(OpenInput(file).get(), kLargestKubeconfig)), file});
    } catch (const YAML::Exception& failure) {
      throw Error(Code::kInvalid,
                  fmt::format("{}:{}: {}", file.native(), failure.mark.line + 1, failure.msg));
    }
  }
  return files;
}

// `kind` is "cluster", "context" or "user". The first file that has the name wins.
KubeconfigTable FindKubeconfigEntry(const KubeconfigFiles& files, const std::string& kind,
                                    const std::string& name) {
  std::vector<std::string> names;
  for (const KubeconfigTable& file : files) {
    for (const YAML::Node& node : file.List<YAML::Node>((kind + "s").c_str())) {
      const KubeconfigTable entry{node, file.file};
      if (names.emplace_back(entry.Text("name")) == name) return entry.Table(kind.c_str());
    }
  }
  const std::vector<std::string_view> choices(names.begin(), names.end());
  throw Error(Code::kInvalid, fmt::format("the kubeconfig has no {} '{}'", kind, name),
              choices.empty() ? "" : Suggest(name, choices));
}

void ReadKubeconfigCluster(const KubeconfigTable& cluster, KubernetesAccess& access) {
  access.server = cluster.Text("server");
  while (access.server.ends_with('/')) access.server.pop_back();
  if (!WebUrl::Parse(access.server)) {
    throw Error(Code::kInvalid, fmt::format("{}: the server '{}' is not an https or http URL",
                                            cluster.file.native(), WithoutPassword(access.server)));
  }
  access.proxy = cluster.Text("proxy-url");
  access.tls.authorities = cluster.Pem("certificate-authority");
  access.tls_server_name = cluster.Text("tls-server-name");
  access.tls.trusts_any_server = cluster.Flag("insecure-skip-tls-verify");
}

CredentialPlugin ReadCredentialPlugin(const KubeconfigTable& exec) {
  const std::string command = exec.Text("command");
  if (command.empty() || exec.Text("interactiveMode") == "Always") {
    throw Error(Code::kInvalid,
                exec.file.native() +
                    ": the credential plug-in needs a command that can run without a terminal");
  }
  CredentialPlugin plugin{.api_version = exec.Text("apiVersion"),
                          .argv = exec.List<std::string>("args"),
                          .install_hint = std::string(Trim(exec.Text("installHint"))),
                          .wants_cluster_info = exec.Flag("provideClusterInfo")};
  plugin.argv.insert(plugin.argv.begin(),
                     Contains(command, "/") ? exec.FileNamed("command").native() : command);
  for (const YAML::Node& node : exec.List<YAML::Node>("env")) {
    const KubeconfigTable variable{node, exec.file};
    plugin.variables[variable.Text("name")] = variable.Text("value");
  }
  return plugin;
}

void ReadKubeconfigUser(const KubeconfigTable& user, KubernetesAccess& access) {
  // Ignoring one of these would send requests as someone else than the user expects.
  for (const char* key : {"auth-provider", "username", "as-user-extra"}) {
    if (!user.Has(key)) continue;
    throw Error(Code::kInvalid, fmt::format("{}: '{}' is not supported", user.file.native(), key),
                "use a token, a client certificate or a credential plug-in ('exec')");
  }
  access.token = user.Text("token");
  access.token_file = user.FileNamed("tokenFile");
  access.tls.client_certificates = user.Pem("client-certificate");
  access.tls.client_key = user.Pem("client-key");
  if (user.Has("exec")) access.plugin = ReadCredentialPlugin(user.Table("exec"));
  const auto impersonate = [&](const char* header, const std::string& value) {
    if (value.empty()) return;
    access.impersonation_headers.push_back(fmt::format("Impersonate-{}: {}", header, value));
  };
  impersonate("User", user.Text("as"));
  impersonate("Uid", user.Text("as-uid"));
  for (const std::string& group : user.List<std::string>("as-groups")) impersonate("Group", group);
}

KubernetesAccess AccessOfContext(const KubeconfigFiles& files, std::string name) {
  for (const KubeconfigTable& file : files) {
    if (name.empty()) name = file.Text("current-context");
  }
  if (name.empty()) {
    throw Error(Code::kInvalid, "the kubeconfig has no current context",
                "set cluster.kubernetes.context, or run: kubectl config use-context NAME");
  }
  const KubeconfigTable context = FindKubeconfigEntry(files, "context", name);
  KubernetesAccess access{.default_namespace = context.Text("namespace")};
  if (access.default_namespace.empty()) access.default_namespace = "default";
  ReadKubeconfigCluster(FindKubeconfigEntry(files, "cluster", context.Text("cluster")), access);
  if (const std::string user = context.Text("user"); !user.empty()) {
    ReadKubeconfigUser(FindKubeconfigEntry(files, "user", user), access);
  }
  return access;
}

KubernetesAccess AccessOfServiceAccount(const Environment& environment, const Path& folder) {
  const std::string host = VariableOf(environment, "KUBERNETES_SERVICE_HOST");
  const auto port = ParseNumber<uint16_t>(VariableOf(environment, "KUBERNETES_SERVICE_PORT"));
  if (host.empty() || !port || !exists(folder / "token")) {
    throw Error(Code::kInvalid, "there is no kubeconfig, and no service account of a pod",
                "set KUBECONFIG to the file that kubectl uses");
  }
  return {.server = "https://" + HostAndPort{host, *port}.Text(),
          .tls = WebTlsOptions{.authorities = ReadFile(folder / "ca.crt")},
          .default_namespace = std::string(Trim(ReadFile(folder / "namespace"))),
          .token_file = folder / "token"};
}

}  // namespace

KubernetesAccess FindKubernetesAccess(const std::string& context, const Environment& environment,
                                      const Path& service_account) {
  const KubeconfigFiles files = ReadKubeconfigFiles(environment);
  if (files.empty() && context.empty()) return AccessOfServiceAccount(environment, service_account);
  try {
    return AccessOfContext(files, context);
  } catch (const YAML::Exception& failure) {
    throw Error(Code::kInvalid,
                fmt::format("line {} of the kubeconfig has a value of the wrong type",
                            failure.mark.line + 1));
  }
}

}  // namespace dsec::cluster
