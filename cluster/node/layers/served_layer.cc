#include "cluster/node/layers/served_layer.h"

#include <thread>

#include "base/defer.h"

namespace dsec::cluster {
namespace {

// A layer's profile lists the chunks that are read within this time. Later reads are specific to
// one task, so prefetching them would not help other sandboxes to start.
constexpr Duration kProfiledTime = 1min;
// A tree takes about 400 bytes for each file, and a node may see thousands of images.
constexpr Duration kTreeIdleTimeout = 1min;

}  // namespace

ServedLayer::ServedLayer(envspec::LayerStore& store, Digest digest,
                         const backend::SandboxIdRange& ids)
    : digest_(std::move(digest)),
      folder_(store.IndexFile(digest_).parent_path()),
      ids_(ids),
      remote_(store.Remote(digest_)) {}

void ServedLayer::Prefetch() {
  if (is_prefetching_.exchange(true)) return;
  std::thread([this] {
    BestEffort("fetch a layer's profile", [&] { records_ = !remote_->FetchProfile(); });
  }).detach();
}

bool ServedLayer::TrackRead(const std::function<void()>& work) {
  CountReaders(1);
  const Defer leave([&] { CountReaders(-1); });
  try {
    work();
    return true;
  } catch (const std::exception& failure) {
    RecordFailure(failure);
    return false;
  }
}

void ServedLayer::RecordFailure(const std::exception& failure) {
  const std::lock_guard lock(mutex_);
  ++stats_.failures;
  stats_.cause = failure.what();
}

std::string ServedLayer::ReadErofs(uint64_t offset, size_t size) {
  const uint64_t end = remote_->size().count;
  std::string bytes(std::min(size, end - std::min(offset, end)), '\0');
  remote_->Read(offset, bytes);
  return bytes;
}

std::shared_ptr<const ServedTree> ServedLayer::LoadTree() {
  const std::lock_guard lock(tree_mutex_);
  last_use_of_tree_ = Clock::now();
  if (!tree_) {
    tree_ = std::make_shared<const ServedTree>(envspec::ReadLayer(folder_, digest_, remote_), ids_);
  }
  return tree_;
}

LayerReadHealth ServedLayer::stats() {
  const std::lock_guard lock(mutex_);
  Tick();
  return stats_;
}

void ServedLayer::Maintain() {
  if (const std::lock_guard lock(tree_mutex_);
      Clock::now() > last_use_of_tree_ + kTreeIdleTimeout) {
    tree_.reset();
  }
  const size_t read = remote_->CountRead();
  if (!records_ || std::exchange(published_, read) == read) return;
  // A read-only shared store simply gets no profile.
  records_ = BestEffort("publish a layer's profile", [&] { remote_->PublishProfile(); }) &&
             Clock::now() < first_use_ + kProfiledTime;
}

void ServedLayer::CountReaders(int change) {
  const std::lock_guard lock(mutex_);
  Tick();
  readers_ += change;
}

void ServedLayer::Tick() {
  const Deadline before = std::exchange(ticked_, Clock::now());
  if (readers_ > 0) stats_.waited += ticked_ - before;
}

}  // namespace dsec::cluster
