#include "envspec/vm/kernel.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/fiber/fiber.h"
#include "base/process/child_process.h"
#include "base/text.h"
#include "envspec/import/debian.h"
#include "envspec/layer/content_reader.h"
#include "envspec/layer/scan.h"
#include "envspec/layer/vm_paths.h"
#include "envspec/step/build_session.h"
#include "envspec/vm/kernel_formats.h"

namespace dsec::envspec {
namespace {

struct KernelParts {
  TreeEntry image;
  std::string version;  // Empty if the kernel has no modules.
  FileTree modules;     // Relative to /lib/modules/VERSION.
};

KernelParts PartsOfPackage(const FileTree& files) {
  constexpr std::string_view kImagePrefix = "/boot/vmlinuz-";
  KernelParts parts;
  int kernels = 0;
  for (const auto& [path, entry] : EntriesUnder(files, "/boot")) {
    if (!path.starts_with(kImagePrefix) || entry.kind != EntryKind::kFile) continue;
    parts = {.image = entry, .version = path.substr(kImagePrefix.size())};
    ++kernels;
  }
  if (kernels != 1) {
    throw Error(Code::kInvalid, fmt::format("expected one {}VERSION in the package, and found {}",
                                            kImagePrefix, kernels));
  }
  for (const char* parent : {"/lib/modules/", "/usr/lib/modules/"}) {
    const std::string folder = parent + parts.version;
    for (const auto& [path, entry] : EntriesUnder(files, folder)) {
      parts.modules.emplace(path.substr(folder.size()), entry);
    }
  }
  return parts;
}

// Symlinks are left out: they point to the kernel's sources on the machine that built it.
void WriteModules(const FileTree& modules, const Path& folder) {
  ContentReader reader;
  MakeFolders(folder);
  for (const auto& [path, entry] : modules) {
    if (entry.is_folder()) MakeFolders(folder.native() + path);
    if (entry.kind == EntryKind::kFile) WriteFile(folder.native() + path, reader.ReadWhole(entry));
  }
}

// Runs depmod. A package has no index of module dependencies, since installing it generates one.
void IndexModules(const Path& root, const std::string& version) {
  // Some builds of depmod look in usr/lib, and others in lib.
  create_directory_symlink(".", root / "usr");
  // depmod is run through kmod, which is on every user's PATH. The host's depmod configuration must
  // not affect the layer.
  const ProgramResult result =
      RunProgram({.argv = {"depmod", "--config", "/dev/null", "-b", root, version},
                  .file = FindProgram("kmod", "kmod")});
  if (!result.termination.ok()) {
    throw Error(Code::kInvalid, fmt::format("depmod failed: {:.2000}", Trim(result.output)));
  }
}

// Times and modes get fixed values, so that a kernel gives the same layer on every machine.
void AddWithFixedMetadata(FileTree& layer, const std::string& folder, const FileTree& files) {
  for (auto [path, entry] : files) {
    entry.modified = {};
    entry.mode = entry.is_folder() ? 0755 : 0644;
    InsertEntry(layer, folder + path, std::move(entry));
  }
}

FileTree KernelLayer(const KernelParts& parts, const Path& scratch) {
  // The folder is opaque, so that it replaces the kernel of a parent spec.
  FileTree layer;
  InsertEntry(layer, kKernelFolder, {.opaque = true});
  InsertEntry(layer, kKernelModules, {});
  Offload([&] {
    const Path file = scratch / Path(kKernelFile).filename();
    WriteFile(file, UncompressedKernel(ContentReader().ReadWhole(parts.image)));
    AddWithFixedMetadata(layer, kKernelFolder, ScanFiles(file, {}));
  });
  if (parts.modules.empty()) return layer;
  const Path modules = scratch / "root/lib/modules";
  Offload([&] { WriteModules(parts.modules, modules / parts.version); });
  IndexModules(scratch / "root", parts.version);
  Offload([&] { AddWithFixedMetadata(layer, kKernelModules, ScanFiles(modules, {})); });
  return layer;
}

BuiltLayer KernelFrom(const DebianSource& source, LayerCache& cache, const Notify& notify) {
  const Digest key =
      BuildCacheKey("kernel", Architecture(), source.suite, source.mirror, source.packages);
  return cache.GetForTree(key, [&](const Path& scratch) {
    FindProgram("kmod", "kmod");  // Fail before the download if kmod is missing.
    notify(fmt::format("kernel: downloading {}", fmt::join(source.packages, " ")));
    return KernelLayer(PartsOfPackage(ExtractDebian(source, scratch)), scratch);
  });
}

BuiltLayer KernelFrom(const KernelFiles& source, LayerCache& cache, const Notify& notify) {
  const bool is_package = IsDebianPackage(source.file);
  if (is_package && !source.modules.empty()) {
    throw Error(Code::kInvalid, "a .deb package includes its own modules", "remove 'modules'");
  }
  KernelParts parts{.image = ScanFiles(source.file, {}).begin()->second};
  if (!source.modules.empty()) {
    parts.version = canonical(source.modules).filename();
    parts.modules = Offload([&] { return ScanFiles(source.modules, {}); });
  }
  FileTree inputs = parts.modules;
  inputs.emplace("image", parts.image);
  return cache.GetForFiles(
      Encode(std::string("kernel"), parts.version), inputs, [&](const Path& scratch) {
        notify("kernel: reading " + source.file.filename().native());
        return Within(source.file.filename().native(), [&] {
          if (is_package) {
            parts =
                PartsOfPackage(Offload([&] { return ReadDebianPackage(source.file, scratch); }));
          }
          return KernelLayer(parts, scratch);
        });
      });
}

}  // namespace

KernelSource DefaultKernel() {
  return DebianSource{.suite = "bookworm", .packages = {kDefaultKernelPackage}};
}

BuiltLayer BuildKernel(LayerCache& cache, const KernelSource& source, const Notify& notify) {
  return Within("kernel", [&] {
    return std::visit([&](const auto& from) { return KernelFrom(from, cache, notify); }, source);
  });
}

}  // namespace dsec::envspec
