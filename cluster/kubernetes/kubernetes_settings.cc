#include "cluster/kubernetes/kubernetes_settings.h"

#include <algorithm>

namespace dsec::cluster {
namespace {

constexpr const char* kNvidiaGpuResource = "nvidia.com/gpu";

std::string TableAsJson(const Toml& table) {
  std::ignore = table.Members();  // Throws if it is not a table.
  return table.AsJson();
}

void AddScalars(const Toml& table, std::map<std::string, std::string>& into) {
  for (const auto& [name, value] : table.Members()) {
    if (value.IsTable()) {
      throw value.ValueError("expected a string, found a table",
                             "put a name that has a dot in quotes, as in \"example.com/name\"");
    }
    into[name] = value.Scalar();
  }
}

// Resources are added to those of `placement`. The other keys replace its values.
PodPlacement ReadPodPlacement(const Toml& table, PodPlacement placement) {
  if (const auto resources = table.Find("resources")) AddScalars(*resources, placement.resources);
  if (const auto selector = table.Find("node_selector")) {
    placement.node_selector.clear();
    AddScalars(*selector, placement.node_selector);
  }
  if (const auto tolerations = table.Find("tolerations")) {
    for (const Toml& toleration : tolerations->Items()) TableAsJson(toleration);
    placement.tolerations = tolerations->AsJson();
  }
  return placement;
}

bool RequestsGpus(const PodPlacement& placement) {
  return std::ranges::any_of(placement.resources, [](const auto& resource) {
    return (resource.first.ends_with("/gpu") || resource.first.starts_with("nvidia.com/")) &&
           resource.second != "0";
  });
}

}  // namespace

KubernetesSettings KubernetesSettings::Of(const Toml& table, int gpus) {
  table.Allow({"image", "context", "namespace", "resources", "node_selector", "tolerations",
               "burst", "image_pull_secrets", "env_secrets", "service_account", "privileged",
               "grace_period", "pending_timeout", "extra_pod", "extra_container"});
  KubernetesSettings settings;
  settings.image = table.Require("image").String();
  table.Read("context", settings.context, &Toml::String);
  table.Read("namespace", settings.name_space, &Toml::String);
  table.Read("image_pull_secrets", settings.image_pull_secrets, &Toml::Strings);
  table.Read("env_secrets", settings.env_secrets, &Toml::Strings);
  table.Read("service_account", settings.service_account, &Toml::String);
  table.Read("privileged", settings.privileged, &Toml::Bool);
  table.Read("grace_period", settings.grace_period, &Toml::Time);
  table.Read("pending_timeout", settings.pending_timeout, &Toml::Time);
  table.Read("extra_pod", settings.extra_pod, TableAsJson);
  table.Read("extra_container", settings.extra_container, TableAsJson);
  if (gpus > 0) settings.main.resources[kNvidiaGpuResource] = std::to_string(gpus);
  settings.main = ReadPodPlacement(table, settings.main);
  if (const std::optional<Toml> burst = table.Find("burst")) {
    burst->Allow({"after", "resources", "node_selector", "tolerations"});
    burst->Read("after", settings.burst_after, &Toml::Time);
    settings.burst = ReadPodPlacement(*burst, settings.main);
  }
  if (settings.name_space.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") !=
      std::string::npos) {
    throw table.Require("namespace").ValueError("may have only lower-case letters, digits and '-'");
  }
  if (settings.privileged &&
      (RequestsGpus(settings.main) || RequestsGpus(settings.burst.value_or(settings.main)))) {
    throw table.Require("privileged")
        .ValueError(
            "cannot be combined with GPUs, since such a pod would get other pods' GPUs too");
  }
  return settings;
}

}  // namespace dsec::cluster
