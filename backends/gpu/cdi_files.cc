// Reads GPUs from Container Device Interface files, which are JSON or YAML. Of a file's "container
// edits", dsec uses the device nodes and the mounts of libraries and programs. It runs no hook.

#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "backends/gpu/gpu_inventory.h"
#include "base/text.h"

namespace dsec::backend {
namespace {

// yaml-cpp throws if a member that is absent is used at all.
YAML::Node CdiMember(const YAML::Node& parent, const char* key) {
  return parent.IsMap() && parent[key] ? parent[key] : YAML::Node();
}

DeviceNodes ReadCdiDeviceNodes(const YAML::Node& edits) {
  DeviceNodes nodes;
  for (const YAML::Node& node : CdiMember(edits, "deviceNodes")) {
    const std::string path = Path(node["path"].as<std::string>()).lexically_normal();
    if (!path.starts_with("/dev/")) {
      throw Error(Code::kInvalid, "the device node '" + path + "' is not in /dev");
    }
    nodes[path.substr(std::string_view("/dev/").size())] = node["hostPath"].as<std::string>(path);
  }
  return nodes;
}

void AddCdiMounts(const YAML::Node& edits, GpuInventory& inventory) {
  for (const YAML::Node& mount : CdiMember(edits, "mounts")) {
    const Path file = mount["hostPath"].as<std::string>();
    if (!is_regular_file(file)) continue;  // Such as the socket of a daemon on the host.
    if (file.extension() == ".so" || Contains(file.filename().native(), ".so.")) {
      inventory.libraries.insert(file);
    } else if (file.parent_path().filename().native().ends_with("bin")) {
      inventory.programs.insert(file);
    }
  }
}

void AddCdiFile(const YAML::Node& file, GpuInventory& inventory) {
  inventory.common_nodes.merge(ReadCdiDeviceNodes(CdiMember(file, "containerEdits")));
  AddCdiMounts(CdiMember(file, "containerEdits"), inventory);
  for (const YAML::Node& device : CdiMember(file, "devices")) {
    const auto name = device["name"].as<std::string>();
    const DeviceNodes nodes = ReadCdiDeviceNodes(CdiMember(device, "containerEdits"));
    if (name == "all" || nodes.empty()) continue;
    AddCdiMounts(CdiMember(device, "containerEdits"), inventory);
    // A file may list one GPU under several names.
    const auto known = std::ranges::find(inventory.gpus, nodes, &Gpu::nodes);
    if (known == inventory.gpus.end()) {
      inventory.gpus.push_back({{name}, nodes});
    } else {
      known->names.push_back(name);
    }
  }
}

// A MIG instance has its GPU's device node, and others. That GPU cannot be used whole.
void RemoveDividedGpus(std::vector<Gpu>& gpus) {
  std::erase_if(gpus, [all = gpus](const Gpu& whole) {
    return std::ranges::any_of(all, [&](const Gpu& part) {
      return part.nodes.size() > whole.nodes.size() &&
             std::ranges::includes(part.nodes, whole.nodes);
    });
  });
}

}  // namespace

GpuInventory ReadCdiFiles(const std::vector<Path>& folders) {
  const auto within = [](const Path& path, const std::function<void()>& read) {
    try {
      Within(path.native(), read);
    } catch (const YAML::Exception& failure) {
      throw Error(Code::kInvalid, path.native() + ": " + failure.what());
    }
  };
  using FilesByPath = std::map<Path, YAML::Node>;
  std::map<std::string, FilesByPath> by_kind;
  for (const Path& folder : folders) {
    std::map<std::string, FilesByPath> here;
    for (const std::string& name : ListFolder(folder)) {
      if (!name.ends_with(".json") && !name.ends_with(".yaml")) continue;
      within(folder / name, [&] {
        const YAML::Node file = YAML::Load(ReadFile(folder / name, MiB(16)));
        const auto kind = file["kind"].as<std::string>();
        if (kind.ends_with("/gpu")) here[kind].emplace(folder / name, file);
      });
    }
    for (auto& [kind, files] : here) by_kind[kind].swap(files);
  }
  GpuInventory inventory;
  for (const auto& [kind, files] : by_kind) {
    for (const auto& file : files) within(file.first, [&] { AddCdiFile(file.second, inventory); });
  }
  RemoveDividedGpus(inventory.gpus);
  return inventory;
}

}  // namespace dsec::backend
