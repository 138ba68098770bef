// The layers of a store (store.h), and who holds them.
//
//   layers/DIGEST/{erofs,index}   appears whole, by one rename
//   layers/DIGEST/held-HASH       one for each holder; the layer goes with the last
//   holds/HOLDER/DIGEST           the same, by holder
//
// Every call blocks, and is safe from any thread and any process.

#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "base/lock.h"
#include "envspec/store/stack.h"
#include "sdk/state.h"

namespace dsec {

class LayerStore {
 public:
  explicit LayerStore(Path root) : root_(std::move(root)) {}

  // Does not wait for the disk, which a checkpoint could not afford. See Keep and Verify.
  Digest Publish(const Tree& tree, const Holder& holder);
  // Throws kNotFound if the layer is gone.
  void Hold(const Digest& layer, const Holder& holder);
  void Release(const Holder& holder);
  // Makes the layer survive a power cut, and holds it for good as a part of images.
  void Keep(const Digest& layer);
  // Throws if a layer that this process did not write is torn or damaged.
  void Verify(const Digest& layer);

  [[nodiscard]] bool Has(const Digest& layer) const;
  [[nodiscard]] Path File(const Digest& layer) const;
  [[nodiscard]] Bytes Size(const Digest& layer) const;
  [[nodiscard]] Tree Read(const Digest& layer) const;
  // Remembers the trees that it has read, for the layers of images.
  Stack Stacked(const std::vector<Digest>& layers);

  [[nodiscard]] ScratchFolder Scratch() const { return ScratchFolder(root_ / "tmp"); }

 private:
  [[nodiscard]] Path FolderOf(const Digest& layer) const;
  [[nodiscard]] Path FolderOf(const Holder& holder) const;
  [[nodiscard]] Lock LockOf(const Digest& layer) const;
  void MarkHeld(const Digest& layer, const Holder& holder);
  void MarkSound(const Digest& layer);

  Path root_;
  std::mutex mutex_;
  std::set<Digest> sound_;
  std::map<Digest, std::shared_ptr<const Tree>> trees_;
  size_t remembered_entries_ = 0;
};

// A lock file's slot for `digest`.
uint64_t SlotOf(const Digest& digest);

}  // namespace dsec
