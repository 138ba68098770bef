// One layer of the layer server (layer_server.h): its data, its tree, and the health of its reads.

#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "cluster/node/layers/layer_server.h"
#include "cluster/node/layers/served_tree.h"
#include "envspec/layer/remote_layer.h"
#include "envspec/store/layer_store.h"

namespace dsec::cluster {

// Every method blocks, and is thread-safe.
class ServedLayer {
 public:
  // Throws if `store` lacks the layer's index.
  ServedLayer(envspec::LayerStore& store, Digest digest, const backend::SandboxIdRange& ids);

  // Starts to fetch what an earlier run has read, unless that has been started before.
  void Prefetch();
  // Runs `work`, and records its time and any failure. Returns whether it succeeded.
  bool TrackRead(const std::function<void()>& work);
  // Makes the sandboxes on this layer count as lost.
  void RecordFailure(const std::exception& failure);
  // Returns fewer bytes only at the file's end.
  std::string ReadErofs(uint64_t offset, size_t size);
  envspec::RemoteLayer& remote() { return *remote_; }
  // Reads the index again if the tree has been dropped. The inodes keep their numbers.
  std::shared_ptr<const ServedTree> LoadTree();
  [[nodiscard]] uint64_t entries() const { return remote_->entries(); }
  LayerReadHealth stats();

  // Publishes the profile, and drops a tree that has not been used lately. Only one thread may
  // call it.
  void Maintain();

 private:
  void CountReaders(int change);
  void Tick();

  Digest digest_;
  Path folder_;
  backend::SandboxIdRange ids_;
  std::shared_ptr<envspec::RemoteLayer> remote_;
  std::atomic<bool> is_prefetching_ = false;
  std::atomic<bool> records_ = false;
  size_t published_ = 0;
  Deadline first_use_ = Clock::now();

  std::mutex tree_mutex_;
  std::shared_ptr<const ServedTree> tree_;
  Deadline last_use_of_tree_;

  std::mutex mutex_;
  LayerReadHealth stats_;
  int readers_ = 0;
  Deadline ticked_;
};

}  // namespace dsec::cluster
