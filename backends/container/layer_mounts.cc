#include "backends/container/layer_mounts.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backends/backend.h"
#include "backends/host/host_diagnosis.h"
#include "base/defer.h"
#include "base/error.h"

namespace dsec::backend {
namespace {

// Configures and mounts one filesystem with fsopen, fsconfig and fsmount.
class FilesystemContext {
 public:
  explicit FilesystemContext(const char* type) : context_(fsopen(type, FSOPEN_CLOEXEC)) {
    if (context_) return;
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) throw SystemError("mount", type);
    throw Error(Code::kUnsupported, SystemError("use the filesystem", type).message(),
                fmt::format("check that the kernel has it: modprobe {}", type));
  }

  void Set(const char* key, const std::string& value) {
    Check(fsconfig(context_.get(), FSCONFIG_SET_STRING, key, value.c_str(), 0), "set", key);
  }

  void Set(const char* flag) {
    Check(fsconfig(context_.get(), FSCONFIG_SET_FLAG, flag, nullptr, 0), "set", flag);
  }

  // Empty, with errno set, on failure.
  Fd Mount(unsigned attributes) {
    if (fsconfig(context_.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) != 0) return {};
    return Fd(fsmount(context_.get(), FSMOUNT_CLOEXEC, attributes));
  }

 private:
  Fd context_;
};

Fd MountErofs(const std::string& source) {
  FilesystemContext erofs("erofs");
  erofs.Set("source", source);
  erofs.Set("ro");
  return erofs.Mount(MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
}

// The device frees itself when its last user, this descriptor or a mount, is gone.
Fd AttachLoopDevice(const Fd& file) {
  const Fd control = Open("/dev/loop-control", O_RDWR);
  const loop_config config{.fd = static_cast<uint32_t>(file.get()),
                           .info = {.lo_flags = LO_FLAGS_READ_ONLY | LO_FLAGS_AUTOCLEAR}};
  for (;;) {
    const int number = Check(ioctl(control.get(), LOOP_CTL_GET_FREE), "find a free loop device");
    Fd device = Open(fmt::format("/dev/loop{}", number), O_RDONLY);
    if (ioctl(device.get(), LOOP_CONFIGURE, &config) == 0) return device;
    // EBUSY means that another process took the device first.
    if (errno != EBUSY) throw SystemError("set up a loop device");
  }
}

Fd MountLayer(const Path& layer) {
  const Fd file = Open(layer, O_RDONLY);
  Fd mount = MountErofs(PathOf(file.get()));
  // Before Linux 6.12, EROFS needs a block device.
  if (!mount && errno == ENOTBLK) mount = MountErofs(PathOf(AttachLoopDevice(file).get()));
  Check(mount.get(), "mount the layer", layer.native());
  return mount;
}

// An option with an empty value is a flag.
using MountOptions = std::vector<std::pair<const char*, std::string>>;

Fd MountDetachedOverlay(const MountOptions& options) {
  FilesystemContext overlay("overlay");
  for (const auto& [key, value] : options) {
    value.empty() ? overlay.Set(key) : overlay.Set(key, value);
  }
  return overlay.Mount(MOUNT_ATTR_NODEV);
}

// mount(2) accepts a whole page of options, but must attach the overlay at `place` for a moment.
Fd MountOverlayWithLegacyApi(const std::string& place, const MountOptions& options) {
  std::string text;
  for (const auto& [key, value] : options) {
    text += fmt::format("{}{}{},", key, value.empty() ? "" : "=", value);
  }
  text.pop_back();
  if (mount("none", place.c_str(), "overlay", MS_NODEV, text.c_str()) != 0) return {};
  const Defer detach([&] { umount2(place.c_str(), MNT_DETACH); });
  return Fd(Check(open_tree(AT_FDCWD, place.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC),
                  "detach an overlay"));
}

}  // namespace

LayerMounts::Mount LayerMounts::Acquire(const Path& layer) {
  const std::string reuse_key = ReuseKeyOf(layer);
  const std::lock_guard lock(mutex_);
  if (const auto known = entries_.find(reuse_key); known != entries_.end()) {
    known->second.recent = true;
    return known->second.mount;
  }
  if (free_names_.empty()) free_names_.insert(fmt::format("{:x}", entries_.size()));
  const std::string name = *free_names_.begin();
  Attach(layer, name);
  free_names_.erase(name);
  return (entries_[reuse_key] = {.mount = std::make_shared<const std::string>(name)}).mount;
}

void LayerMounts::Attach(const Path& layer, const std::string& name) const {
  if (is_directory(layer)) {
    Check(symlink(layer.c_str(), name.c_str()), "link to", layer.native());
    return;
  }
  const Fd mount = MountLayer(layer);
  mount_attr mapping{.attr_set = MOUNT_ATTR_IDMAP,
                     .userns_fd = static_cast<uint64_t>(id_namespace_)};
  Check(mount_setattr(mount.get(), "", AT_EMPTY_PATH, &mapping, sizeof(mapping)),
        "map the owners of a layer");
  MakeFolders(name);
  Check(move_mount(mount.get(), "", AT_FDCWD, name.c_str(), MOVE_MOUNT_F_EMPTY_PATH),
        "attach the layer", layer.native());
}

void LayerMounts::ReleaseUnused() {
  const std::lock_guard lock(mutex_);
  for (auto it = entries_.begin(); it != entries_.end();) {
    Entry& entry = it->second;
    const bool held = entry.mount.use_count() > 1;
    if (std::exchange(entry.recent, held) || held ||
        (unlink(entry.mount->c_str()) != 0 && umount2(entry.mount->c_str(), MNT_DETACH) != 0)) {
      ++it;
    } else {
      free_names_.insert(*entry.mount);
      it = entries_.erase(it);
    }
  }
}

Fd MountOverlay(const std::vector<std::string>& lower, const std::string& upper,
                const std::string& work, const SandboxIdRange& ids) {
  // fsconfig's limit on a value. Before Linux 6.8, all lower layers must be named in one value.
  constexpr size_t kLongestOption = 255;
  const std::string joined = fmt::format("{}", fmt::join(lower.rbegin(), lower.rend(), ":"));
  MountOptions options = {{"lowerdir", joined}, {"upperdir", upper}, {"workdir", work}};
  // With these off, the upper folder holds every changed file in full.
  options.insert(options.end(), {{"metacopy", "off"}, {"index", "off"}});
  // Renaming a lower folder needs a redirect. Linux refuses redirects together with userxattr.
  options.emplace_back("redirect_dir", ids.rootless ? "nofollow" : "on");
  if (ids.rootless) options.emplace_back("userxattr", "");
  // Otherwise each unmount, and each sync in a sandbox, would flush the host's whole filesystem.
  options.emplace_back("volatile", "");
  Fd mount = joined.size() <= kLongestOption ? MountDetachedOverlay(options)
                                             : MountOverlayWithLegacyApi(work, options);
  if (mount) return mount;
  const Error refusal = SystemError("mount an overlay");
  throw Error(Code::kInternal, refusal.message(), HostFacts::Read().OverlayHint());
}

}  // namespace dsec::backend
