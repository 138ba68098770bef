// Finds NVIDIA's GPUs on a host that has the driver, but no Container Device Interface file.

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "backends/gpu/gpu_inventory.h"
#include "base/text.h"

namespace dsec::backend {
namespace {

constexpr std::array kNvidiaLibraryFolders = {"usr/lib/x86_64-linux-gnu",
                                              "usr/lib/x86_64-linux-gnu/nvidia/current",
                                              "usr/lib/aarch64-linux-gnu",
                                              "usr/lib64",
                                              "usr/lib",
                                              "usr/local/nvidia/lib64"};

// Returns the first word after "LABEL:" in a file of the driver's, or nothing.
std::string NvidiaField(const Path& file, const std::string& label) {
  const std::string text = ReadFileIfPresent(file).value_or("");
  for (const std::string_view line : Words(text, "\n")) {
    if (!line.starts_with(label + ":")) continue;
    const std::vector<std::string_view> words = Words(line.substr(label.size() + 1), " \t");
    if (!words.empty()) return std::string(words[0]);
  }
  return "";
}

// A program may use a MIG instance if it can open the "capabilities" of both its GPU instance
// (giN) and its compute instance (ciN).
std::vector<Gpu> FindMigInstances(const Path& root, const std::string& minor, const Gpu& whole) {
  const auto add_capability = [&](const Path& folder, Gpu& instance) {
    const std::string node =
        "nvidia-caps/nvidia-cap" + NvidiaField(folder / "access", "DeviceFileMinor");
    instance.nodes[node] = root / "dev" / node;
  };
  const Path mig = root / "proc/driver/nvidia/capabilities" / ("gpu" + minor) / "mig";
  std::vector<Gpu> instances;
  for (const std::string& outer : ListFolder(mig)) {
    if (!outer.starts_with("gi")) continue;
    for (const std::string& inner : ListFolder(mig / outer)) {
      if (!inner.starts_with("ci")) continue;
      const std::string name =
          fmt::format("MIG-{}/{}/{}", whole.names.front(), outer.substr(2), inner.substr(2));
      Gpu& instance = instances.emplace_back(Gpu{{name}, whole.nodes});
      add_capability(mig / outer, instance);
      add_capability(mig / outer / inner, instance);
    }
  }
  return instances;
}

// The driver's libraries are those whose names end in its version.
void AddNvidiaFiles(const Path& root, GpuInventory& inventory) {
  const std::string version = ReadFileIfPresent(root / "sys/module/nvidia/version").value_or("?");
  const std::string ending = fmt::format(".so.{}", Trim(version));
  for (const char* folder : kNvidiaLibraryFolders) {
    for (const std::string& name : ListFolder(root / folder)) {
      if (name.ends_with(ending)) inventory.libraries.insert(canonical(root / folder / name));
    }
  }
  for (const char* program : {"usr/bin/nvidia-smi", "usr/local/nvidia/bin/nvidia-smi"}) {
    if (exists(root / program)) inventory.programs = {root / program};
  }
}

}  // namespace

GpuInventory ReadNvidiaDriver(const Path& root) {
  GpuInventory inventory;
  const Path by_address = root / "proc/driver/nvidia/gpus";
  for (const std::string& address : ListFolder(by_address)) {
    const Path information = by_address / address / "information";
    const std::string minor = NvidiaField(information, "Device Minor");
    const Gpu whole{{NvidiaField(information, "GPU UUID")},
                    {{"nvidia" + minor, root / "dev" / ("nvidia" + minor)}}};
    std::vector<Gpu> found = FindMigInstances(root, minor, whole);
    if (found.empty()) found = {whole};
    std::ranges::move(found, std::back_inserter(inventory.gpus));
  }
  if (inventory.gpus.empty()) return inventory;
  for (const char* node : {"nvidiactl", "nvidia-uvm", "nvidia-uvm-tools"}) {
    if (exists(root / "dev" / node)) inventory.common_nodes[node] = root / "dev" / node;
  }
  AddNvidiaFiles(root, inventory);
  return inventory;
}

}  // namespace dsec::backend
