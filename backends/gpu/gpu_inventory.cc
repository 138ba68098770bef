#include "backends/gpu/gpu_inventory.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"

namespace dsec::backend {

GpuSettings GpuSettings::Of(const std::optional<Toml>& table) {
  GpuSettings settings;
  if (!table) return settings;
  table->Allow({"cdi_folders", "max_sharers"});
  table->Read("max_sharers", settings.max_sharers, &Toml::Integer, 1, 1000);
  if (const std::optional<Toml> folders = table->Find("cdi_folders")) {
    settings.cdi_folders.clear();
    for (const Toml& folder : folders->Items()) settings.cdi_folders.push_back(folder.HostPath());
  }
  return settings;
}

GpuInventory KeepGrantedGpus(GpuInventory inventory, const Environment& environment) {
  // access(2) obeys the device cgroup with which Slurm confines a job, and does not wake the GPU.
  std::erase_if(inventory.gpus, [](const Gpu& gpu) {
    return std::ranges::any_of(
        gpu.nodes, [](const auto& node) { return access(node.second.c_str(), R_OK | W_OK) != 0; });
  });
  const auto visible = environment.find("CUDA_VISIBLE_DEVICES");
  if (visible == environment.end()) {
    if (environment.contains("SLURM_JOB_ID")) inventory.gpus.clear();
    return inventory;
  }
  // As for CUDA, a number counts among the GPUs that can be opened, and a UUID may be shortened.
  const std::vector<std::string_view> listed = Words(visible->second, ", ");
  std::vector<Gpu> granted;
  for (size_t number = 0; const Gpu& gpu : inventory.gpus) {
    const auto names_gpu = [&](std::string_view entry) {
      if (const std::optional<size_t> index = ParseNumber<size_t>(entry)) return *index == number;
      return std::ranges::any_of(gpu.names,
                                 [&](const std::string& name) { return name.starts_with(entry); });
    };
    if (std::ranges::any_of(listed, names_gpu)) granted.push_back(gpu);
    ++number;
  }
  inventory.gpus = std::move(granted);
  return inventory;
}

GpuInventory FindGpus(const GpuSettings& settings) {
  GpuInventory inventory = ReadCdiFiles(settings.cdi_folders);
  if (inventory.gpus.empty()) inventory = ReadNvidiaDriver();
  return KeepGrantedGpus(std::move(inventory), CurrentEnvironment());
}

}  // namespace dsec::backend
