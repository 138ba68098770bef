#include "envspec/store/layer_store.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "envspec/store/layer.h"

namespace dsec {
namespace {

constexpr std::string_view kHeldPrefix = "held-";
constexpr size_t kMostRemembered = 500'000;

std::string HeldMark(const Holder& holder) {
  return std::string(kHeldPrefix) + HexOf(DigestOf(holder.text)).substr(0, 32);
}

void Sync(const Path& path) { Check(fsync(Open(path, O_RDONLY).get()), "sync", path.native()); }

}  // namespace

uint64_t SlotOf(const Digest& digest) {
  return std::stoull(HexOf(digest).substr(0, 15), nullptr, 16);
}

Path LayerStore::FolderOf(const Digest& layer) const { return root_ / "layers" / HexOf(layer); }

Path LayerStore::FolderOf(const Holder& holder) const {
  const auto is_word = [](std::string_view word) {
    return !word.empty() && word.size() < 64 &&
           word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") ==
               std::string_view::npos;
  };
  if (holder.text.size() > 255 || !std::ranges::all_of(Split(holder.text, '/'), is_word)) {
    throw Error(Code::kInvalid, fmt::format("'{:.100}' is no valid holder", holder.text),
                "join short words of a-z, 0-9, '-' and '_' with '/'");
  }
  return root_ / "holds" / holder.text;
}

Lock LayerStore::LockOf(const Digest& layer) const {
  return Lock::Await(root_ / "layers.lock", SlotOf(layer));
}

Digest LayerStore::Publish(const Tree& tree, const Holder& holder) {
  std::ignore = FolderOf(holder);  // A bad name is refused before anything is written.
  ScratchFolder draft = Scratch();
  Digest layer = WriteLayer(tree, draft.path());
  const Path folder = FolderOf(layer);
  const Lock lock = LockOf(layer);
  if (!Has(layer)) {
    RemoveTree(folder);  // What an interrupted removal left.
    rename(draft.path(), folder);
    draft.Abandon();
  } else if (!BestEffort([&] { Verify(layer); })) {
    for (const char* file : {kLayerErofs, kLayerIndex}) rename(draft.path() / file, folder / file);
  }
  MarkHeld(layer, holder);
  MarkSound(layer);
  return layer;
}

void LayerStore::Hold(const Digest& layer, const Holder& holder) {
  const Lock lock = LockOf(layer);
  if (!Has(layer)) {
    throw Error(Code::kNotFound, fmt::format("the store has no layer {}", Abbreviate(layer)));
  }
  MarkHeld(layer, holder);
}

// The holder's record comes first, so that no mark can exist which a release would not find.
void LayerStore::MarkHeld(const Digest& layer, const Holder& holder) {
  MakeFolders(FolderOf(holder));
  WriteFile(FolderOf(holder) / HexOf(layer), "");
  WriteFile(FolderOf(layer) / HeldMark(holder), "");
}

void LayerStore::Release(const Holder& holder) {
  const Path folder = FolderOf(holder);
  for (const std::string& name : ListFolder(folder)) {
    if (!IsHex(name, 64)) {
      Release({holder.text + "/" + name});
      continue;
    }
    const Digest layer = DigestFromHex(name);
    const Lock lock = LockOf(layer);
    RemoveTree(FolderOf(layer) / HeldMark(holder));
    const auto is_mark = [](const std::string& file) { return file.starts_with(kHeldPrefix); };
    if (std::ranges::none_of(ListFolder(FolderOf(layer)), is_mark)) {
      RemoveTree(FolderOf(layer) / kLayerIndex);  // First: without it the layer counts as absent.
      RemoveTree(FolderOf(layer));
    }
    RemoveTree(folder / name);
  }
  rmdir(folder.c_str());
}

void LayerStore::Keep(const Digest& layer) {
  Hold(layer, {"images"});
  const Path folder = FolderOf(layer);
  for (const Path& path :
       {folder / kLayerErofs, folder / kLayerIndex, folder, folder.parent_path()}) {
    Sync(path);
  }
}

void LayerStore::Verify(const Digest& layer) {
  if (const std::lock_guard lock(mutex_); sound_.contains(layer)) return;
  VerifyLayer(FolderOf(layer), layer);
  MarkSound(layer);
}

void LayerStore::MarkSound(const Digest& layer) {
  constexpr size_t kMostSound = 10'000;
  const std::lock_guard lock(mutex_);
  if (sound_.size() == kMostSound) sound_.clear();
  sound_.insert(layer);
}

bool LayerStore::Has(const Digest& layer) const { return exists(FolderOf(layer) / kLayerIndex); }

Path LayerStore::File(const Digest& layer) const { return FolderOf(layer) / kLayerErofs; }

Bytes LayerStore::Size(const Digest& layer) const { return {file_size(File(layer))}; }

Tree LayerStore::Read(const Digest& layer) const { return ReadLayer(FolderOf(layer), layer); }

Stack LayerStore::Stacked(const std::vector<Digest>& layers) {
  constexpr size_t kOverheadPerTree = 100;
  Stack stack;
  const std::lock_guard lock(mutex_);
  if (remembered_entries_ > kMostRemembered) {
    std::erase_if(trees_,
                  [&](const auto& tree) { return std::ranges::count(layers, tree.first) == 0; });
    remembered_entries_ = 0;
  }
  for (const Digest& layer : layers) {
    if (!trees_.contains(layer)) {
      auto tree = std::make_shared<const Tree>(Read(layer));
      remembered_entries_ += tree->size() + kOverheadPerTree;
      trees_[layer] = std::move(tree);
    }
    stack.Push(trees_[layer]);
  }
  return stack;
}

}  // namespace dsec
