#include "cluster/node/layers/layer_server.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <thread>

#include <fmt/format.h>
#define FUSE_USE_VERSION 31
#include <fuse.h>

#include "base/codec/json.h"
#include "base/defer.h"
#include "envspec/layer/remote_layer.h"
#include "envspec/store/image_store.h"

namespace dsec::cluster {
namespace {

// A layer's profile lists the chunks that are read within this time. Later reads are specific to
// one task, so prefetching them would not help other sandboxes to start.
constexpr Duration kProfiledTime = 1min;

class ServedLayer {
 public:
  explicit ServedLayer(std::shared_ptr<envspec::RemoteLayer> remote) : remote_(std::move(remote)) {}

  [[nodiscard]] Bytes size() const { return remote_->size(); }

  bool Open() {
    if (!opened_.exchange(true)) {
      std::thread([this] {
        BestEffort("fetch a layer's profile", [&] { records_ = !remote_->FetchProfile(); });
      }).detach();
    }
    return TrackRead([&] { remote_->FetchMetadata(); });
  }

  bool Read(uint64_t offset, std::span<char> buffer) {
    return TrackRead([&] { remote_->Read(offset, buffer); });
  }

  LayerReadHealth stats() {
    const std::lock_guard lock(mutex_);
    Tick();
    return stats_;
  }

  // A read-only shared store simply gets no profile.
  void PublishProfile() {
    const size_t read = remote_->CountRead();
    if (!records_ || std::exchange(published_, read) == read) return;
    records_ = BestEffort("publish a layer's profile", [&] { remote_->PublishProfile(); }) &&
               Clock::now() < first_use_ + kProfiledTime;
  }

 private:
  bool TrackRead(const std::function<void()>& work) {
    CountReaders(1);
    const Defer leave([&] { CountReaders(-1); });
    try {
      work();
      return true;
    } catch (const std::exception& failure) {
      const std::lock_guard lock(mutex_);
      ++stats_.failures;
      stats_.cause = failure.what();
      return false;
    }
  }

  void CountReaders(int change) {
    const std::lock_guard lock(mutex_);
    Tick();
    readers_ += change;
  }

  void Tick() {
    const Deadline before = std::exchange(ticked_, Clock::now());
    if (readers_ > 0) stats_.waited += ticked_ - before;
  }

  std::shared_ptr<envspec::RemoteLayer> remote_;
  std::atomic<bool> opened_ = false;
  std::atomic<bool> records_ = false;
  size_t published_ = 0;
  Deadline first_use_ = Clock::now();
  std::mutex mutex_;
  LayerReadHealth stats_;
  int readers_ = 0;
  Deadline ticked_;
};

// The FUSE callbacks. A layer that has been looked up stays loaded until the process exits.
class LayerFilesystem {
 public:
  explicit LayerFilesystem(const Home& home) : store_(home) {}

  static fuse_operations Operations() {
    return {.getattr = Describe, .open = OpenFile, .read = ReadPiece, .release = Close};
  }

  std::map<std::string, ServedLayer*> All() {
    const std::lock_guard lock(mutex_);
    std::map<std::string, ServedLayer*> all;
    for (auto& [name, layer] : layers_) all[name] = &layer;
    return all;
  }

 private:
  static LayerFilesystem& Self() {
    return *static_cast<LayerFilesystem*>(fuse_get_context()->private_data);
  }
  static bool IsReadStatsFile(const char* path) {
    return std::string_view(path).substr(1) == kReadStatsFile;
  }
  static std::string* ReportOf(const fuse_file_info* file) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): libfuse keeps a handle as a number.
    return reinterpret_cast<std::string*>(file->fh);
  }

  // Returns null if there is no such layer.
  ServedLayer* Find(const char* path) {
    const std::string name = std::string(path).substr(1);
    const std::lock_guard lock(mutex_);
    if (!layers_.contains(name)) {
      Succeeds([&] { layers_.emplace(name, store_.layers().Remote(DigestFromHex(name))); });
    }
    return layers_.contains(name) ? &layers_.at(name) : nullptr;
  }

  static int Describe(const char* path, struct stat* status, fuse_file_info* /*file*/) {
    const bool is_root = std::string_view(path) == "/";
    status->st_mode = is_root ? S_IFDIR | 0500 : S_IFREG | 0400;
    status->st_nlink = 1;
    if (is_root || IsReadStatsFile(path)) return 0;
    const ServedLayer* layer = Self().Find(path);
    if (layer == nullptr) return -ENOENT;
    status->st_size = static_cast<off_t>(layer->size().count);
    return 0;
  }

  static int OpenFile(const char* path, fuse_file_info* file) {
    if (!IsReadStatsFile(path)) {
      file->keep_cache = 1;
      return Self().Find(path)->Open() ? 0 : -EIO;
    }
    std::map<std::string, LayerReadHealth> report;
    for (const auto& [name, layer] : Self().All()) report[name] = layer->stats();
    file->direct_io = 1;
    file->fh = reinterpret_cast<uint64_t>(std::make_unique<std::string>(ToJson(report)).release());
    return 0;
  }

  static int ReadPiece(const char* path, char* buffer, size_t size, off_t offset,
                       fuse_file_info* file) {
    const auto start = static_cast<uint64_t>(offset);
    if (const std::string* report = ReportOf(file)) {
      return report->copy(buffer, size, std::min(start, report->size()));
    }
    ServedLayer& layer = *Self().Find(path);
    size = std::min(size, layer.size().count - std::min(start, layer.size().count));
    return layer.Read(start, {buffer, size}) ? static_cast<int>(size) : -EIO;
  }

  static int Close(const char* /*path*/, fuse_file_info* file) {
    std::default_delete<std::string>()(ReportOf(file));
    return 0;
  }

  envspec::ImageStore store_;
  std::mutex mutex_;
  std::map<std::string, ServedLayer> layers_;
};

}  // namespace

void ServeLayers(const Home& home) {
  LayerFilesystem files(home);
  const fuse_operations operations = LayerFilesystem::Operations();
  const std::vector<std::string> words = {"dsec"};
  std::vector<char*> pointers = CStrings(words);
  fuse_args arguments{.argc = 1, .argv = pointers.data()};
  fuse* session = fuse_new(&arguments, &operations, sizeof(operations), &files);
  // Given "/dev/fd/N", libfuse takes over a file descriptor that is already mounted.
  if (session == nullptr ||
      fuse_mount(session, fmt::format("/dev/fd/{}", kFuseDescriptor).c_str()) != 0) {
    _exit(1);
  }
  std::thread([session] { fuse_loop_mt(session, 0); }).detach();

  for (pollfd input{.fd = STDIN_FILENO, .events = POLLIN};;) {
    const bool has_ended = poll(&input, 1, 2000) > 0;
    for (const auto& [name, layer] : files.All()) layer->PublishProfile();
    if (has_ended) _exit(0);
  }
}

}  // namespace dsec::cluster
