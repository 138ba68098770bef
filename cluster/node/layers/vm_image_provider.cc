#include "cluster/node/layers/vm_image_provider.h"

#include <algorithm>

#include "base/codec/wire.h"
#include "envspec/layer/content_reader.h"
#include "envspec/layer/vm_paths.h"
#include "envspec/vm/disk.h"
#include "envspec/vm/kernel.h"
#include "envspec/vm/kernel_modules.h"

namespace dsec::cluster {
namespace {

static_assert(std::string_view(backend::kModulesFolder) == envspec::kKernelModules);

const envspec::TreeEntry* FileInStack(const envspec::LayerStack& stack, std::string_view path) {
  const envspec::TreeEntry* entry = stack.Find(path);
  return entry != nullptr && entry->kind == envspec::EntryKind::kFile ? entry : nullptr;
}

// The files are world-readable, because QEMU runs as another user.
backend::VmBootFiles WriteBootFiles(const envspec::LayerStack& kernel, const Path& folder) {
  const envspec::TreeEntry* image = FileInStack(kernel, envspec::kKernelFile);
  if (image == nullptr || image->size > GiB(1).count) {
    throw Error(Code::kInvalid, "the image's kernel is missing or larger than 1 GiB");
  }
  MakeFolders(folder, 0755);
  backend::VmBootFiles files{.kernel = folder / "vmlinux"};
  WriteFile(files.kernel, envspec::ContentReader().ReadWhole(*image));
  for (const envspec::KernelModule& module :
       envspec::ReadKernelModules(kernel, backend::kBootModules)) {
    WriteFile(files.modules.emplace_back(folder / (module.name + ".ko")), module.content);
  }
  return files;
}

}  // namespace

struct VmImageProvider::HeldKernel {
  explicit HeldKernel(envspec::ImageStore& store)
      : cache(store),
        layer(envspec::BuildKernel(cache, envspec::DefaultKernel(), [](const std::string&) {
              }).digest) {}

  envspec::LayerCache cache;
  Digest layer;
};

VmImageProvider::PreparedVmImage VmImageProvider::Prepare(backend::BootSourceKind boots,
                                                          const Image& image) {
  return boots == backend::BootSourceKind::kDisk ? PrepareFullVm(image.digests())
                                                 : PrepareMicroVm(image.digests());
}

VmImageProvider::PreparedVmImage VmImageProvider::PrepareMicroVm(std::vector<Digest> layers) {
  PreparedVmImage prepared;
  std::vector<Digest> kernel = FindBootSources(layers).kernel;
  if (kernel.empty()) {
    const std::shared_ptr<const HeldKernel> held = HoldDefaultKernel();
    kernel = {held->layer};
    layers.insert(layers.begin(), held->layer);
    prepared.hold = held;
  }
  prepared.files = BootFilesOf(kernel);
  prepared.files.identity = HexOf(DigestOf(Encode(backend::BootSourceKind::kKernel, layers)));
  prepared.layers = FilesOf(layers);
  return prepared;
}

VmImageProvider::PreparedVmImage VmImageProvider::PrepareFullVm(std::vector<Digest> layers) {
  const std::optional<DiskLocation> disk = FindBootSources(layers).disk;
  if (!disk) {
    throw Error(Code::kInvalid, "the backend 'vm' boots a disk, and the image has none",
                "give the spec's [base] a 'disk', or use the backend 'microvm'");
  }
  PreparedVmImage prepared;
  prepared.files.identity = HexOf(DigestOf(Encode(backend::BootSourceKind::kDisk, layers)));
  prepared.files.disk = backend::FileExtent{
      .file = FilesOf({disk->layer}).front(), .offset = disk->offset, .size = disk->size};
  std::erase(layers, disk->layer);
  prepared.layers = FilesOf(layers);
  return prepared;
}

VmImageProvider::BootSources VmImageProvider::FindBootSources(const std::vector<Digest>& layers) {
  constexpr size_t kMaxCachedBootSources = 10'000;
  if (const auto known = boot_sources_.find(layers); known != boot_sources_.end())
    return known->second;
  BootSources sources;
  Offload([&] {
    const bool has_kernel =
        FileInStack(store_.layers().LoadStack(layers), envspec::kKernelFile) != nullptr;
    for (const Digest& layer : layers) {
      const envspec::LayerStack alone = store_.layers().LoadStack({layer});
      if (has_kernel && alone.Find(envspec::kKernelFolder) != nullptr)
        sources.kernel.push_back(layer);
      // The lowest disk is the boot disk. Higher layers are a guest's writes, or are mounted by it.
      if (const envspec::TreeEntry* disk = FileInStack(alone, envspec::kDiskFile);
          disk != nullptr && !sources.disk) {
        envspec::RequireSelfContainedDisk(*disk);  // An imported image can have any file there.
        sources.disk =
            DiskLocation{.layer = layer, .offset = disk->content->offset, .size = disk->size};
      }
    }
  });
  if (boot_sources_.size() == kMaxCachedBootSources) boot_sources_.clear();
  boot_sources_.emplace(layers, sources);
  return sources;
}

std::shared_ptr<const VmImageProvider::HeldKernel> VmImageProvider::HoldDefaultKernel() {
  const auto turn = building_.Take();
  std::shared_ptr<const HeldKernel> held = default_kernel_.lock();
  if (!held) default_kernel_ = held = std::make_shared<const HeldKernel>(store_);
  return held;
}

backend::VmBootFiles VmImageProvider::BootFilesOf(const std::vector<Digest>& kernel) {
  if (!boot_files_.contains(kernel)) {
    const auto turn = writing_.Take();
    const Path folder = state_ / "kernels" / HexOf(DigestOf(Encode(kernel)));
    if (!boot_files_.contains(kernel)) {
      boot_files_.emplace(kernel, Offload([&] {
                            return WriteBootFiles(store_.layers().LoadStack(kernel), folder);
                          }));
    }
  }
  return boot_files_.at(kernel);
}

// Not cached, because a layer may have been fully fetched since, or its server restarted.
std::vector<Path> VmImageProvider::FilesOf(const std::vector<Digest>& layers) {
  std::vector<Path> files;
  files.reserve(layers.size());
  for (const Digest& layer : layers) {
    const auto file = [&] { return *layers_.PrepareErofsFile(layer); };
    files.push_back(store_.layers().HasLocalData(layer) ? file() : Offload(file));
  }
  return files;
}

}  // namespace dsec::cluster
