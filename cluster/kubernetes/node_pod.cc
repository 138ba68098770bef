#include "cluster/kubernetes/node_pod.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "cluster/kubernetes/api_values.h"
#include "cluster/node_server/pod_setup.h"

namespace dsec::cluster {
namespace {

constexpr const char* kPodDataFolder = "/var/lib/dsec";
constexpr const char* kPodSecretFolder = "/etc/dsec";
constexpr const char* kTrustedFile = "ca.pem";
constexpr const char* kConfigFile = "config.toml";
constexpr int kPodPort = 8701;
// The end of the grace period is kept for stopping sandboxes and leaving the cluster.
constexpr Duration kTimeToLeave = 10s;
// How long a pod stays bound to a machine that has failed. Kubernetes's default is five minutes.
constexpr int kFailedMachineSeconds = 30;

// Objects are merged key by key. A list's items are appended, but replace an item of the same name.
void MergeInto(Json& target, const Json& extra) {
  if (target.is_object() && extra.is_object()) {
    for (const auto& member : extra.items()) MergeInto(target[member.key()], member.value());
  } else if (target.is_array() && extra.is_array()) {
    Json merged = Json::array();
    for (const Json& item : target) {
      const std::string name = TextAt(item, "/name");
      const auto replaces = [&](const Json& other) { return TextAt(other, "/name") == name; };
      if (name.empty() || std::ranges::none_of(extra, replaces)) merged.push_back(item);
    }
    merged.insert(merged.end(), extra.begin(), extra.end());
    target = std::move(merged);
  } else {
    target = extra;
  }
}

Json SecurityContextOf(const KubernetesSettings& settings) {
  Json context = {{"runAsUser", 0}, {"runAsGroup", 0}, {"readOnlyRootFilesystem", true}};
  if (settings.privileged) {
    context["privileged"] = true;
  } else {
    context["capabilities"] = {{"drop", Json::array({"ALL"})}};
    for (const auto& [name, number] : kPodCapabilities)
      context["capabilities"]["add"].push_back(name);
    context["seccompProfile"]["type"] = "Unconfined";
    context["appArmorProfile"]["type"] = "Unconfined";
  }
  return context;
}

// The node sizes itself by its limits. The disk gets no limit, because Kubernetes enforces that by
// evicting the whole pod.
Json ResourcesOf(const PodPlacement& placement) {
  Json resources = {{"requests", placement.resources}, {"limits", placement.resources}};
  resources["limits"].erase("ephemeral-storage");
  return resources;
}

Json TolerationsOf(const PodPlacement& placement) {
  Json tolerations = ParseJson(placement.tolerations);
  for (const char* taint : {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}) {
    const auto names_taint = [&](const Json& each) { return TextAt(each, "/key") == taint; };
    if (std::ranges::any_of(tolerations, names_taint)) continue;
    tolerations.push_back({{"key", taint},
                           {"operator", "Exists"},
                           {"effect", "NoExecute"},
                           {"tolerationSeconds", kFailedMachineSeconds}});
  }
  return tolerations;
}

Json VariablesOf(const NodePodTemplate& pod, const std::string& secret) {
  Json variables = Json::array();
  const auto set = [&](const char* name, const std::string& value) {
    variables.push_back({{"name", name}, {"value", value}});
  };
  const auto take_from = [&](const std::string& name, const char* source, const Json& reference) {
    variables.push_back({{"name", name}, {"valueFrom", {{source, reference}}}});
  };
  take_from("POD_IP", "fieldRef", {{"fieldPath", "status.podIP"}});
  set("DSEC_HOME", Path(kPodDataFolder) / "home");
  set("TMPDIR", kPodDataFolder);
  set("DSEC_CONFIG", Path(kPodSecretFolder) / kConfigFile);
  if (!pod.trusted.empty()) set("DSEC_CA", Path(kPodSecretFolder) / kTrustedFile);
  // A privileged pod has the devices of its whole machine, and other pods may own the GPUs.
  if (pod.settings.privileged) set("CUDA_VISIBLE_DEVICES", "");
  for (const auto& [name, value] : pod.variables) {
    take_from(name, "secretKeyRef", {{"name", secret}, {"key", name}});
  }
  return variables;
}

// Kubernetes replaces $(POD_IP). The brackets suit both kinds of address.
std::vector<std::string> ArgumentsOf(const NodePodTemplate& pod, const std::string& name) {
  const Duration grace = pod.settings.grace_period;
  std::vector<std::string> arguments = {
      "node",
      "serve",
      "--in-pod",
      "--name=" + name,
      fmt::format("--listen=[$(POD_IP)]:{}", kPodPort),
      "--join=" + pod.gateway_url,
      fmt::format("--orphan-timeout={}s", Seconds(pod.orphan_timeout)),
      fmt::format("--drain-timeout={}s", Seconds(grace - std::min(kTimeToLeave, grace / 4)))};
  if (!pod.gateway_url.starts_with("https://")) arguments.emplace_back("--insecure-http");
  return arguments;
}

Json ContainerOf(const NodePodTemplate& pod, const std::string& name, const PodPlacement& placement,
                 const std::string& secret) {
  Json container = {
      {"name", kNodeContainerName},
      {"image", pod.settings.image},
      {"command", Json::array({"dsec"})},
      {"args", ArgumentsOf(pod, name)},
      {"env", VariablesOf(pod, secret)},
      {"ports", Json::array({{{"name", "node"}, {"containerPort", kPodPort}}})},
      {"resources", ResourcesOf(placement)},
      {"securityContext", SecurityContextOf(pod.settings)},
      {"terminationMessagePolicy", "FallbackToLogsOnError"},
      {"volumeMounts", Json::array({{{"name", "data"}, {"mountPath", kPodDataFolder}},
                                    {{"name", "settings"}, {"mountPath", kPodSecretFolder}}})}};
  for (const std::string& each : pod.settings.env_secrets) {
    container["envFrom"].push_back({{"secretRef", {{"name", each}}}});
  }
  MergeInto(container, ParseJson(pod.settings.extra_container));
  return container;
}

Json VolumesOf(const std::string& secret) {
  Json files = Json::array();
  for (const char* file : {kTrustedFile, kConfigFile}) {
    files.push_back({{"key", file}, {"path", file}});
  }
  return Json::array(
      {{{"name", "data"}, {"emptyDir", Json::object()}},
       {{"name", "settings"},
        {"secret", {{"secretName", secret}, {"items", files}, {"defaultMode", 0400}}}}});
}

}  // namespace

std::map<std::string, std::string> NodePodTemplate::SecretData() const {
  std::map<std::string, std::string> data = variables;
  data[kTrustedFile] = trusted;
  data[kConfigFile] = config;
  for (auto& [key, value] : data) value = EncodeBase64(value);
  return data;
}

Json NodePodTemplate::Pod(const std::string& name, const PodPlacement& placement,
                          const std::string& secret) const {
  Json spec = {
      {"containers", Json::array({ContainerOf(*this, name, placement, secret)})},
      {"volumes", VolumesOf(secret)},
      {"restartPolicy", "Never"},
      {"terminationGracePeriodSeconds", std::llround(std::ceil(Seconds(settings.grace_period)))},
      {"automountServiceAccountToken", false},
      {"enableServiceLinks", false},
      {"nodeSelector", placement.node_selector},
      {"tolerations", TolerationsOf(placement)}};
  if (!settings.service_account.empty()) spec["serviceAccountName"] = settings.service_account;
  for (const std::string& each : settings.image_pull_secrets) {
    spec["imagePullSecrets"].push_back({{"name", each}});
  }
  Json pod = {{"apiVersion", "v1"},
              {"kind", "Pod"},
              {"metadata", {{"labels", Json::object()}}},
              {"spec", spec}};
  MergeInto(pod, ParseJson(settings.extra_pod));
  if (!ValueAt(pod, "/metadata/labels").is_object()) {
    throw Error(Code::kInvalid,
                "cluster.kubernetes.extra_pod: metadata and its labels must be tables");
  }
  pod["metadata"]["name"] = name;
  return pod;
}

bool MountsVolumeAt(const KubernetesSettings& settings, const Path& path) {
  const Json container = ParseJson(settings.extra_container);
  return std::ranges::any_of(ValueAt(container, "/volumeMounts"), [&](const Json& mount) {
    const Path below = path.lexically_normal().lexically_relative(TextAt(mount, "/mountPath"));
    return !below.empty() && *below.begin() != "..";
  });
}

}  // namespace dsec::cluster
