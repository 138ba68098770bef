#include "cluster/node/layers/unpacked_layers.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/error.h"
#include "envspec/layer/unpack.h"

namespace dsec::cluster {

// Unpacked files have real owners, so each id range needs its own shared folder.
UnpackedLayers::UnpackedLayers(envspec::LayerStore& layers, const backend::SandboxIdRange& ids,
                               const Path& scratch, Path state)
    : layers_(layers),
      ids_(ids),
      shared_folder_(scratch / fmt::format("unpacked-{}", ids.first_on_host)),
      state_(std::move(state)) {
  MakeFolders(shared_folder_);
}

std::shared_ptr<const Path> UnpackedLayers::UnpackShared(const Digest& layer) {
  if (const std::lock_guard lock(mutex_); auto known = in_use_[layer].lock()) return known;
  const Path folder = shared_folder_ / HexOf(layer);
  const FileLock turn = FileLock::Await(shared_folder_ / "lock", envspec::ShortHashOf(layer));
  if (!exists(folder)) {
    const ScratchFolder draft(shared_folder_.parent_path());
    Unpack(layer, draft.path() / "root");
    Check(syncfs(Open(draft.path(), O_RDONLY).get()), "sync", folder.native());
    rename(draft.path() / "root", folder);
  }
  const auto use = std::make_shared<std::pair<Path, Fd>>(folder, Open(folder, O_RDONLY));
  Check(flock(use->second.get(), LOCK_SH), "lock", folder.native());
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const Path> path(use, &use->first);
  in_use_[layer] = path;
  return path;
}

std::shared_ptr<const Path> UnpackedLayers::UnpackTemporary(const Digest& layer) {
  if (const std::lock_guard lock(mutex_); auto known = in_use_[layer].lock()) return known;
  const auto use = std::make_shared<std::pair<Path, ScratchFolder>>("", ScratchFolder(state_));
  Unpack(layer, use->first = use->second.path() / "root");
  const std::lock_guard lock(mutex_);
  std::erase_if(in_use_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<const Path> path(use, &use->first);
  in_use_[layer] = path;
  return path;
}

void UnpackedLayers::Trim() {
  for (const std::string& name : ListFolder(shared_folder_)) {
    if (!IsHex(name, 64) || layers_.Has(DigestFromHex(name))) continue;
    const FileLock turn =
        FileLock::Await(shared_folder_ / "lock", envspec::ShortHashOf(DigestFromHex(name)));
    if (!FileLock::TryFolder(shared_folder_ / name)) continue;
    // Rename before deleting, so that no node uses a half-deleted folder.
    rename(shared_folder_ / name, ScratchFolder(shared_folder_.parent_path()).path() / "root");
  }
}

void UnpackedLayers::Unpack(const Digest& layer, const Path& folder) {
  layers_.DownloadData(layer);
  MakeFolders(folder);
  envspec::UnpackTree(layers_.Read(layer), folder, ids_.first, ids_.count, ids_.opaque_mark());
}

}  // namespace dsec::cluster
