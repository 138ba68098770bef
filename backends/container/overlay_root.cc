#include "backends/container/overlay_root.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include <fmt/format.h>

#include "base/codec/digest.h"

namespace dsec::backend {

// The node's working directory is a tmpfs, and its parent is the node's state folder on disk.
OverlayRoot::OverlayRoot(WritableLayerLocation storage)
    : storage_(storage),
      prefix_((storage == WritableLayerLocation::kDisk ? "../" : "") + RandomHex(12)) {}

OverlayRoot::~OverlayRoot() {
  if (!own_tmpfs_.empty()) {
    umount2(own_tmpfs_.c_str(), MNT_DETACH);
    rmdir(own_tmpfs_.c_str());
    return;
  }
  quota_.reset();  // Before the folders go, by which ProjectQuota::Sweep would find it.
  BestEffort("remove a container's files", [&] {
    // overlayfs leaves only these entries, unless it was interrupted. Removing them by name saves
    // listing each folder.
    unlink((work() + "/work/incompat/volatile/dirty").c_str());
    for (const char* folder : {"/work/incompat/volatile", "/work/incompat", "/work"}) {
      rmdir((work() + folder).c_str());
    }
    for (const std::string& folder : {work(), upper()}) {
      if (rmdir(folder.c_str()) != 0) RemoveTree(folder);
    }
  });
}

void OverlayRoot::MountOwnTmpfs() {
  Check(mkdir(prefix_.c_str(), 0700), "create", prefix_);
  own_tmpfs_ = std::exchange(prefix_, prefix_ + "/layer");
  const std::string options = fmt::format("mode=700,size={},nr_inodes={}", limit_.count,
                                          limit_.count / kMinBytesPerFile.count);
  Check(mount("tmpfs", own_tmpfs_.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, options.c_str()),
        "mount a tmpfs");
}

Bytes OverlayRoot::UsedOfHardLimit() const {
  if (quota_) return std::min(quota_->Used(), limit_);
  struct statvfs tmpfs{};
  Check(statvfs(own_tmpfs_.c_str(), &tmpfs), "examine", own_tmpfs_);
  return std::min(Bytes{(tmpfs.f_blocks - tmpfs.f_bfree) * tmpfs.f_frsize}, limit_);
}

Fd OverlayRoot::Mount(ContainerHost& host, const SandboxPlan& plan) {
  limit_ = plan.limits.disk;
  // Files in memory count towards the memory limit, so only a lower disk limit needs a mount.
  if (storage_ == WritableLayerLocation::kMemory && limit_ < plan.limits.memory) MountOwnTmpfs();
  Check(mkdir(work().c_str(), 0700), "create", work());
  Check(mkdir(upper().c_str(), 0755), "create", upper());
  Check(chown(upper().c_str(), host.ids().first, host.ids().first), "set the owner of", upper());
  if (storage_ == WritableLayerLocation::kDisk && host.has_project_quotas()) {
    quota_.emplace(std::vector<Path>{upper(), work()}, limit_);
  }

  std::vector<std::string> lower;
  const auto stack = [&](const std::vector<Path>& layers, std::vector<LayerMounts::Mount>& mounts) {
    for (const Path& layer : layers) {
      mounts.push_back(host.layers().Acquire(layer));
      // overlayfs refuses a layer that comes twice, and the higher one covers the lower anyway.
      std::erase(lower, *mounts.back());
      lower.push_back(*mounts.back());
    }
  };
  stack(plan.image, image_);
  lower.push_back(host.SystemFilesLayerFor(plan));
  stack(plan.changes, changes_);
  return MountOverlay(lower, upper(), work(), host.ids());
}

bool OverlayRoot::HasChanged(const std::string& path) const {
  return std::ranges::any_of(changes_, [&](const LayerMounts::Mount& layer) {
    return TryOpenBeneath(Open(*layer, O_PATH).get(), "./" + path, O_PATH) || errno != ENOENT;
  });
}

}  // namespace dsec::backend
