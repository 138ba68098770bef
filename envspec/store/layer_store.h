// Stores the layers of an ImageStore (image_store.h), and tracks their holders. A holder is a named
// reference, such as a job's or a build's, that keeps a layer from being deleted.
//
//   layers/DIGEST/{erofs,index}   appears whole, by one rename
//   layers/DIGEST/origin          in place of erofs: the shared store that has it
//   layers/DIGEST/annex           the origin's subfolder, if that copy is deleted with this one
//   layers/DIGEST/for-KEY         on a gateway, one for each project that may use it
//   layers/DIGEST/held-HASH       one for each holder; the layer is deleted with the last
//   holds/HOLDER/DIGEST           the same, by holder
//
// Both files carry the verified mark (verified_mark.h). A layer that has lost the mark is verified
// again before use. A damaged layer's files are removed, so it counts as absent and is built or
// fetched again. Its holders are kept for when it returns.
//
// Every call blocks, and is safe from any thread and any process.

#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "base/process/file_lock.h"
#include "envspec/layer/layer_stack.h"
#include "sdk/api/sandbox_lifecycle.h"

namespace dsec::envspec {

class ChunkCache;
class SharedStore;
class StoreReader;

struct LayerSizeAndLastUse {
  Digest digest;
  Bytes size;     // The disk space that the layer takes locally.
  Duration used;  // When it was last held or released, since 1970.
};

class LayerStore {
 public:
  // `shared` is the current location of the shared store, or empty if that is unknown.
  LayerStore(Path root, std::string shared, Bytes chunk_budget);

  // Writes `tree` as a layer that `holder` holds. Does not call fsync, which would make checkpoints
  // too slow; see KeepInCache and Verify.
  Digest Publish(const FileTree& tree, const Holder& holder);
  // Throws kNotFound if the layer is gone.
  void Hold(const Digest& layer, const Holder& holder);
  void Release(const Holder& holder);
  // Syncs the layer to disk, and makes the build cache hold it until it is evicted.
  void KeepInCache(const Digest& layer);
  // Removes the layer, unless it has a holder other than the build cache. Returns whether it did.
  bool Evict(const Digest& layer);
  // Adds a layer by its index alone. The data stays in the shared store, or in the folder `annex`
  // of the shared store (shared_store.h).
  void AddRemoteLayer(const Digest& layer, std::string_view index, const Holder& holder,
                      const std::string& annex = "");
  // Downloads a whole layer from `source`. Returns false if `source` lacks the layer.
  bool Fetch(const Digest& layer, const std::shared_ptr<StoreReader>& source, const Holder& holder);
  // Verifies every byte of the layer in `draft`, and moves it into the store.
  void Import(const Digest& layer, ScratchFolder draft, const Holder& holder);
  // Downloads the data of a layer that AddRemoteLayer added, unless the data is already local.
  void DownloadData(const Digest& layer);
  // Throws kNotFound if the layer is incomplete or damaged. Reads every byte, unless this process
  // has already verified the layer.
  void Verify(const Digest& layer);

  // Lets the project with `key` use the layer, for as long as the layer is in this store.
  void Grant(const Digest& layer, const std::string& key);
  [[nodiscard]] bool IsGranted(const Digest& layer, const std::string& key) const;

  [[nodiscard]] bool Has(const Digest& layer) const;
  // Whether the layer is in the store and has not been written to since it was verified.
  [[nodiscard]] bool HasVerifiedMark(const Digest& layer) const;
  [[nodiscard]] bool HasLocalData(const Digest& layer) const { return exists(File(layer)); }
  [[nodiscard]] std::shared_ptr<RemoteLayer> Remote(const Digest& layer) const;
  [[nodiscard]] Path File(const Digest& layer) const;
  [[nodiscard]] Path IndexFile(const Digest& layer) const;
  [[nodiscard]] Bytes Size(const Digest& layer) const;
  [[nodiscard]] FileTree Read(const Digest& layer) const;
  // Caches the trees that it reads, so it suits the layers of images, which are used repeatedly.
  LayerStack LoadStack(const std::vector<Digest>& layers);

  [[nodiscard]] std::vector<LayerSizeAndLastUse> List() const;
  // The last path components of the holders directly under `holder`.
  [[nodiscard]] std::vector<std::string> ChildHolders(const Holder& holder) const;
  // The time since `holder` last gained or lost a layer or a direct child holder. Zero if `holder`
  // does not exist.
  [[nodiscard]] Duration IdleTime(const Holder& holder) const;
  [[nodiscard]] const std::shared_ptr<ChunkCache>& chunks() const { return chunks_; }
  [[nodiscard]] ScratchFolder Scratch() const { return ScratchFolder(root_ / "tmp"); }

 private:
  [[nodiscard]] Path FolderOf(const Digest& layer) const;
  [[nodiscard]] Path FolderOf(const Holder& holder) const;
  [[nodiscard]] FileLock LockOf(const Digest& layer) const;
  [[nodiscard]] std::shared_ptr<SharedStore> OriginOf(const Path& folder) const;
  void InstallAndHold(const Digest& layer, ScratchFolder draft, const Holder& holder);
  // The five functions below require the layer's lock.
  [[nodiscard]] bool IsIntact(const Digest& layer) const;
  [[nodiscard]] bool VerifyOrRemove(const Digest& layer) const;
  void MoveIn(const Digest& layer, ScratchFolder draft) const;
  void MarkHeld(const Digest& layer, const Holder& holder);
  void Unhold(const Digest& layer, const Holder& holder);

  void RememberVerified(const Digest& layer);
  bool WasVerifiedByThisProcess(const Digest& layer);

  Path root_;
  std::string shared_;
  std::shared_ptr<ChunkCache> chunks_;
  std::mutex mutex_;
  std::set<Digest> verified_;
  std::map<Digest, std::shared_ptr<const FileTree>> trees_;
  size_t cached_entries_ = 0;
};

// The holder that KeepInCache uses.
inline constexpr const char* kCacheHolder = "cache";

// Throws kInvalid unless `holder` is a valid holder name.
void Validate(const Holder& holder);

// The first 60 bits of `digest`. Used as a lock file's slot, and as a compact id of a layer.
uint64_t ShortHashOf(const Digest& digest);

}  // namespace dsec::envspec
