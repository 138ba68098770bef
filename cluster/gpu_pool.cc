#include "cluster/gpu_pool.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace dsec::cluster {
namespace {

// Programs ask for a library by another name than its file's, such as libcuda.so.1. The host has
// those names as symlinks in the same folder.
backend::GpuFiles ListDriverFiles(const backend::GpuInventory& inventory) {
  const auto name_in = [](const char* folder, const Path& file) {
    return (Path(folder) / file.filename()).string();
  };
  backend::GpuFiles files;
  for (const Path& program : inventory.programs) {
    files.driver_files[name_in(backend::kGpuProgramFolder, program)] = program;
  }
  std::set<Path> folders;
  std::map<Path, Path> names;  // Of the libraries, by their real paths.
  for (const Path& library : inventory.libraries) {
    files.driver_files[name_in(backend::kGpuLibraryFolder, library)] = library;
    names[canonical(library)] = library.filename();
    folders.insert(library.parent_path());
  }
  for (const Path& folder : folders) {
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      const std::string alias = name_in(backend::kGpuLibraryFolder, entry.path());
      if (!entry.is_symlink() || files.driver_files.contains(alias)) continue;
      std::error_code dangling;
      const auto library = names.find(canonical(entry.path(), dangling));
      if (library != names.end()) files.symlinks[alias] = library->second;
    }
  }
  return files;
}

}  // namespace

GpuPool::GpuPool(backend::GpuInventory inventory, int max_sharers)
    : inventory_(std::move(inventory)),
      max_sharers_(max_sharers),
      driver_(ListDriverFiles(inventory_)),
      uses_(inventory_.gpus.size()) {}

std::string GpuPool::Describe() const {
  std::vector<std::string> names;
  names.reserve(inventory_.gpus.size());
  for (const backend::Gpu& gpu : inventory_.gpus) names.push_back(gpu.names.back());
  return fmt::format("{} in all: {}; files of the driver: {}", size(), fmt::join(names, ", "),
                     driver_.driver_files.size());
}

// Sharers fill up one GPU before they take another, which leaves whole GPUs for exclusive use.
std::vector<size_t> GpuPool::Choose(const GpuNeed& need) const {
  std::vector<std::pair<int, size_t>> usable;
  for (size_t gpu = 0; gpu < uses_.size(); ++gpu) {
    const Use& use = uses_[gpu];
    const bool can_share =
        need.mode == GpuMode::kShared && use.mode == GpuMode::kShared && use.claims < max_sharers_;
    if (use.claims == 0 || can_share) usable.emplace_back(-use.claims, gpu);
  }
  std::ranges::sort(usable);
  std::vector<size_t> chosen;
  for (const auto& [order, gpu] : usable) {
    if (std::ssize(chosen) < need.count) chosen.push_back(gpu);
  }
  return chosen;
}

GpuClaim::GpuClaim(GpuPool& pool, const GpuNeed& need) : pool_(pool), need_(need) {
  if (need.count <= pool.size()) return;
  throw Error(Code::kInvalid,
              fmt::format("gpus is {}, but this node has {}", need.count, pool.size()),
              "dsec doctor lists the node's GPUs, and docs/gpus.md says how it finds them");
}

GpuClaim::~GpuClaim() {
  for (const size_t gpu : acquired_) --pool_.uses_[gpu].claims;
  pool_.released_.NotifyAll();
}

void GpuClaim::Acquire(Deadline deadline) {
  const auto can_go_on = [&] {
    return !acquired_.empty() || std::ssize(pool_.Choose(need_)) == need_.count;
  };
  if (!can_go_on() && !pool_.released_.Await(can_go_on, deadline)) {
    throw Error(Code::kBusy, "the node has no room: its GPUs are in use");
  }
  if (!acquired_.empty()) return;
  acquired_ = pool_.Choose(need_);
  for (const size_t gpu : acquired_) pool_.uses_[gpu] = {pool_.uses_[gpu].claims + 1, need_.mode};
}

backend::GpuFiles GpuClaim::Files(int count) const {
  backend::GpuFiles files = pool_.driver_;
  if (count > 0) files.device_nodes = pool_.inventory_.common_nodes;
  for (int number = 0; number < count; ++number) {
    const backend::DeviceNodes& nodes = pool_.inventory_.gpus[acquired_.at(number)].nodes;
    files.device_nodes.insert(nodes.begin(), nodes.end());
  }
  return files;
}

}  // namespace dsec::cluster
