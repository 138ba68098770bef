#include "sdk/config/runtime_toml.h"

#include "base/os/glob.h"
#include "sdk/api/network_rule.h"

namespace dsec {
namespace {

std::vector<std::string> ParseShell(const Toml& value) {
  if (value.IsList() && !value.Items().empty()) return value.Strings();
  throw value.ValueError("expected a program and its arguments", R"(as in ["bash", "-lc"])");
}

Bytes ParseAtLeast(const Toml& value, Bytes least) {
  if (value.Size() < least) throw value.ValueError("must be at least " + Format(least));
  return value.Size();
}

}  // namespace

Runtime ParseRuntime(const Toml& document) {
  Runtime runtime;
  const std::optional<Toml> table = document.Find("runtime");
  if (!table) return runtime;
  table->Allow({"backend", "workdir", "user", "env", "shell", "cpus", "memory", "disk", "pids",
                "idle_timeout", "qos", "network", "preload", "entrypoint", "dax", "guest", "gpus",
                "gpu_mode"});
  table->Read("backend", runtime.backend, &Toml::Enum<BackendKind>);
  table->Read("workdir", runtime.workdir, ParseSandboxFolder);
  table->Read("user", runtime.user, &Toml::Scalar);
  table->Read("env", runtime.env, ParseVariables);
  table->Read("shell", runtime.shell, ParseShell);
  table->Read("cpus", runtime.cpus, &Toml::Number, ResourceLimits::kFewestCpus,
              ResourceLimits::kMostCpus);
  table->Read("memory", runtime.memory, ParseAtLeast, ResourceLimits::kLeastMemory);
  table->Read("disk", runtime.disk, ParseAtLeast, ResourceLimits::kLeastDisk);
  table->Read("pids", runtime.pids, &Toml::Integer, ResourceLimits::kFewestPids,
              ResourceLimits::kMostPids);
  table->Read("idle_timeout", runtime.idle_timeout, &Toml::Time);
  table->Read("qos", runtime.qos, &Toml::Enum<Qos>);
  table->Read("network", runtime.network, ParseNetwork);
  table->Read("preload", runtime.preload, &Toml::Strings);
  table->Read("entrypoint", runtime.entrypoint, &Toml::Bool);
  table->Read("dax", runtime.dax, &Toml::Bool);
  table->Read("guest", runtime.guest, &Toml::Bool);
  table->Read("gpus", runtime.gpus, &Toml::Integer, 0, ResourceLimits::kMostGpus);
  table->Read("gpu_mode", runtime.gpu_mode, &Toml::Enum<GpuMode>);
  return runtime;
}

Network ParseNetwork(const Toml& value) {
  if (value.IsString() && value.String() == "none") return {};
  if (value.IsString() && value.String() == "public") return {.mode = NetworkMode::kPublic};
  for (const Toml& entry : value.IsList() ? value.Items() : std::vector{value}) {
    const std::string text = entry.String();
    Within(entry.Where(), [&] { return NetworkRule::Parse(text); });
  }
  return {.mode = NetworkMode::kAllowlist, .allow = value.Strings()};
}

Variables ParseVariables(const Toml& table) {
  Variables variables;
  for (const auto& [name, value] : table.Members()) {
    if (name.empty() || name.find('=') != std::string::npos) {
      throw value.ValueError("not a valid name for an environment variable");
    }
    variables[name] = value.Scalar();
  }
  return variables;
}

std::string ParseSandboxFolder(const Toml& value) {
  if (!value.String().starts_with('/')) throw value.ValueError("expected an absolute path");
  return NormalPath("/", value.String());
}

}  // namespace dsec
