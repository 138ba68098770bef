#include "backends/live_view/shared_root_mounter.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>

#include "backends/live_view/live_view.h"
#include "base/error.h"
#include "base/os/file.h"
#include "sdk/api/private_folder.h"

namespace dsec::backend {
namespace {

using NameSet = std::set<std::string>;

// These are mount points in every container, so they need no pin.
constexpr std::array kSystemFolders = {"dev", "proc", "sys"};
// It holds the reward folder, which is always hidden, so it is created if neither side has it.
constexpr const char* kLogsFolder = "logs";
constexpr size_t kMaxRootEntries = 10'000;
constexpr const char* kSharingRoot = "share the root folder";

Fd EnterAndOpenRoot(int container) {
  Check(setns(container, CLONE_NEWNS), "enter a sandbox");
  return Open("/", O_RDONLY | O_DIRECTORY);
}

bool HasGuestExited(const Fd& pidfd) {
  pollfd exit_event{.fd = pidfd.get(), .events = POLLIN};
  return poll(&exit_event, 1, 0) > 0;
}

bool EnterUnlessEnded(const Fd& pidfd) {
  if (setns(pidfd.get(), CLONE_NEWNS) == 0) return true;
  // Without root, Linux 6.1 answers EPERM for a process that has exited but is not yet reaped.
  if (errno == ESRCH || HasGuestExited(pidfd)) return false;
  throw SystemError("enter a sandbox");
}

enum class EntryKind : uint8_t { kAbsent, kFolder, kOther };

EntryKind KindOfEntry(const Fd& folder, const std::string& name) {
  struct stat status{};
  if (fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
    return errno == ENOENT ? EntryKind::kAbsent : EntryKind::kOther;
  }
  return S_ISDIR(status.st_mode) ? EntryKind::kFolder : EntryKind::kOther;
}

// Returns the entries of "/" that must remain the container's own, or nothing if "/" itself must.
std::optional<NameSet> FindPrivateEntries(const Fd& shared, const Fd& own, const NameSet& hidden) {
  const struct stat root = Stat(shared.get());
  if (root.st_uid != Stat(own.get()).st_uid || (root.st_mode & (S_IWGRP | S_IWOTH)) != 0) return {};

  NameSet names;
  for (const std::string& path : hidden) names.insert(path.substr(1, path.find('/', 1) - 1));
  for (const char* name : kSystemFolders) names.erase(name);
  for (const std::string& name : names) {
    const EntryKind theirs = KindOfEntry(shared, name);
    const EntryKind ours = KindOfEntry(own, name);
    if (theirs == EntryKind::kOther || ours == EntryKind::kOther) return {};
    const bool may_be_created =
        !hidden.contains("/" + name) && (theirs == EntryKind::kFolder || name == kLogsFolder);
    if (ours == EntryKind::kAbsent && !may_be_created) return {};
  }
  // The container needs what only it has, such as a working directory that the neighbour removed.
  for (const std::string& name : ListFolder(own.get())) {
    if (!names.contains(name) && KindOfEntry(shared, name) == EntryKind::kAbsent) return {};
  }
  return names;
}

// The node's own user may have no id in the container.
void CopyOwnerOfRoot(const Fd& root, const std::string& name) {
  const struct stat status = Stat(root.get());
  Check(fchownat(root.get(), name.c_str(), status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW),
        "set the owner of", name);
  Check(fchmodat(root.get(), name.c_str(), 0755, 0), "set the mode of", name);
}

// `folder` must be in the calling thread's mount namespace.
Fd CloneTree(const Fd& folder, const std::string& name) {
  constexpr unsigned kFlags =
      AT_EMPTY_PATH | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC;
  Fd tree(Check(open_tree(folder.get(), name.c_str(), kFlags), kSharingRoot));
  mount_attr change{.propagation = MS_PRIVATE};
  Check(mount_setattr(tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof(change)),
        kSharingRoot);
  return tree;
}

void Attach(const Fd& tree, const Fd& target) {
  Check(move_mount(tree.get(), "", target.get(), "",
                   MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH),
        kSharingRoot);
}

// Unmounts whatever covers the folder `name` of the working directory `root`, and opens the folder.
// A mount on top of a volume would not be safe, because the volume's owner could remove it.
Fd Uncover(const Fd& root, const std::string& name) {
  while (umount2(name.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) {
  }
  Fd folder = TryOpenBeneath(root.get(), name, O_PATH | O_DIRECTORY);
  Check(folder.get(), "mount on", name);
  return folder;
}

// Makes `tree` the root of the calling thread's mount namespace, which is `own` so far, and keeps
// the entries `names` of `own`. Returns a detached mount of each folder that they now cover.
std::vector<Fd> SwitchRoot(const Fd& tree, const Fd& own, const NameSet& names) {
  std::map<std::string, Fd> kept;
  for (const std::string& name : names) kept[name] = CloneTree(own, name);
  for (const char* name : kSystemFolders) kept[name] = CloneTree(own, name);

  Attach(tree, Open("/sys", O_PATH));  // Any place in the old root would do.
  Check(fchdir(tree.get()), kSharingRoot);
  std::vector<Fd> covered;
  for (const auto& [name, mount] : kept) {
    const Fd folder = Uncover(tree, name);
    if (names.contains(name)) covered.push_back(CloneTree(folder, ""));
    Attach(mount, folder);
  }
  // pivot_root also moves the guest. The old root ends up on top of the new, and is then detached.
  Check(syscall(SYS_pivot_root, ".", "."), kSharingRoot);
  Check(umount2(".", MNT_DETACH), kSharingRoot);
  return covered;
}

}  // namespace

SharedRootMounter::SharedRootMounter(int neighbour, const std::vector<int>& peers)
    : neighbour_{.pidfd = Duplicate(neighbour)} {
  for (const int peer : peers) peers_.push_back({.pidfd = Duplicate(peer)});
}

NameSet SharedRootMounter::Mount(int container, const NameSet& hidden) {
  const std::lock_guard lock(mutex_);
  Check(unshare(CLONE_FS), "detach a thread");
  const bool can_pin = CanPinInPeers();
  const Fd own = EnterAndOpenRoot(container);
  const Fd shared = EnterAndOpenRoot(neighbour_.pidfd.get());
  const std::optional<NameSet> names = FindPrivateEntries(shared, own, hidden);
  if (!can_pin || !names || !CreateMountPoints(shared, *names)) {
    return MountLiveView(neighbour_.pidfd.get(), container, hidden);
  }
  const Fd tree = CloneTree(shared, "");

  // The other entries come with `tree`, so they need no mounts of their own.
  NameSet left_out = hidden;
  for (const std::string& name : ListFolder(shared.get(), kMaxRootEntries)) {
    const bool is_kept = names->contains(name) || std::ranges::count(kSystemFolders, name) > 0;
    if (!is_kept) left_out.insert("/" + name);
  }
  NameSet private_folders = MountLiveView(neighbour_.pidfd.get(), container, left_out);
  private_folders.erase("/");
  Pin(SwitchRoot(tree, own, *names));
  for (PinnedContainer& peer : peers_) AttachPins(peer.pidfd.get(), peer.stacked_mounts);
  EnterAndOpenRoot(container);
  return private_folders;
}

// A container's guest is the last of its processes to exit. While the guest is exiting, the others
// may still run, but their mount namespace can no longer be entered.
bool SharedRootMounter::CanPinInPeers() {
  std::erase_if(peers_, [](const PinnedContainer& peer) { return HasGuestExited(peer.pidfd); });
  return std::ranges::all_of(peers_, [](const PinnedContainer& peer) {
    return setns(peer.pidfd.get(), CLONE_NEWNS) == 0;
  });
}

bool SharedRootMounter::CreateMountPoints(const Fd& shared, const NameSet& names) {
  return std::ranges::all_of(names, [&](const std::string& name) {
    if (mkdirat(shared.get(), name.c_str(), 0755) != 0) return errno == EEXIST;
    created_.push_back(name);
    CopyOwnerOfRoot(shared, name);
    return true;
  });
}

// A mount at the folder's own path would make the neighbour's renames into it fail with EXDEV. But
// a folder counts as a mount point through any mount of it. So the mounts of `folders` are stacked
// elsewhere, each as the mount point of the next, and the last shows what was there before.
void SharedRootMounter::Pin(std::vector<Fd> folders) {
  EnterAndOpenRoot(neighbour_.pidfd.get());
  folders.push_back(CloneTree(Open(kPrivateFolderParent, O_PATH), ""));
  for (const Fd& folder : folders) {
    Attach(folder, Open(kPrivateFolderParent, O_PATH));
    ++neighbour_.stacked_mounts;
  }
  lowest_pin_ = std::move(folders.front());
}

void SharedRootMounter::CopyPinsTo(int container) {
  const std::lock_guard lock(mutex_);
  size_t stacked_mounts = 0;  // They go with the container.
  if (lowest_pin_) AttachPins(container, stacked_mounts);
}

void SharedRootMounter::AttachPins(int container, size_t& stacked_mounts) {
  EnterAndOpenRoot(container);
  const Fd cover = CloneTree(Open(kPrivateFolderParent, O_PATH), "");
  EnterAndOpenRoot(neighbour_.pidfd.get());
  const Fd pins = CloneTree(lowest_pin_, "");
  EnterAndOpenRoot(container);
  Attach(pins, Open(kPrivateFolderParent, O_PATH));
  stacked_mounts += neighbour_.stacked_mounts;
  Attach(cover, Open(kPrivateFolderParent, O_PATH));
  ++stacked_mounts;
}

// The calling thread must be in the container.
void SharedRootMounter::Unpin(PinnedContainer& container) {
  for (; container.stacked_mounts > 0; --container.stacked_mounts) {
    Check(umount2(kPrivateFolderParent, MNT_DETACH | UMOUNT_NOFOLLOW), "unpin a folder");
  }
}

void SharedRootMounter::Release() {
  const std::lock_guard lock(mutex_);
  lowest_pin_.Close();
  Check(unshare(CLONE_FS), "detach a thread");
  for (PinnedContainer& peer : peers_) {
    if (EnterUnlessEnded(peer.pidfd)) Unpin(peer);
  }
  if (!EnterUnlessEnded(neighbour_.pidfd)) return;
  Unpin(neighbour_);
  // This fails if the neighbour has put files there, and those are its own.
  for (const std::string& name : created_) rmdir(("/" + name).c_str());
  created_.clear();
}

}  // namespace dsec::backend
