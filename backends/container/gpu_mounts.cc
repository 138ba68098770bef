#include "backends/container/gpu_mounts.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <vector>

#include "base/error.h"
#include "base/fiber/dedicated_thread.h"

namespace dsec::backend {
namespace {

constexpr const char* kMakingDev = "make a /dev with GPUs";

// Builds the new /dev in a detached tmpfs. Names are relative to the working directory, so the
// calling thread must have its own, and must call Enter first and after each change of namespace.
class DevFolderBuilder {
 public:
  DevFolderBuilder() {
    umask(0);
    const Fd context(Check(fsopen("tmpfs", FSOPEN_CLOEXEC), kMakingDev));
    Check(fsconfig(context.get(), FSCONFIG_SET_STRING, "mode", "755", 0), kMakingDev);
    Check(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), kMakingDev);
    folder_ =
        Fd(Check(fsmount(context.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC),
                 kMakingDev));
  }

  [[nodiscard]] static bool Has(const std::string& name) {
    return exists(std::filesystem::symlink_status(name));
  }

  // Any user of the sandbox may open a new node, whatever the host's own node allows.
  static void AddNewDeviceNode(const std::string& name, const Path& like) {
    const struct stat device = Stat(Open(like, O_PATH).get());
    if (!S_ISCHR(device.st_mode)) {
      throw Error(Code::kInternal, like.native() + " is not a character device");
    }
    Check(mknod(WithParents(name).c_str(), S_IFCHR | 0666, device.st_rdev), "create", name);
  }

  static void AddSymlink(const std::string& name, const Path& target) {
    create_symlink(target, WithParents(name));
  }

  // `source` must be in the calling thread's mount namespace.
  void AddMount(const std::string& name, const Path& source, uint64_t attributes = 0) {
    const Fd& tree = mounts_[name] = Fd(Check(
        open_tree(AT_FDCWD, source.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE),
        "mount", source.native()));
    SetAttributes(tree, attributes);
    if (S_ISDIR(Stat(tree.get()).st_mode)) {
      MakeFolders(name, 0755);
    } else {
      WriteFile(WithParents(name), "");
    }
  }

  // The calling thread must be in the container's mount namespace.
  void CoverDev() const {
    SetAttributes(folder_, MOUNT_ATTR_RDONLY);
    Check(move_mount(folder_.get(), "", AT_FDCWD, "/dev", MOVE_MOUNT_F_EMPTY_PATH), kMakingDev);
    for (const auto& [name, tree] : mounts_) {
      Check(move_mount(tree.get(), "", folder_.get(), name.c_str(), MOVE_MOUNT_F_EMPTY_PATH),
            "mount", name);
    }
  }

  void Enter() const { Check(fchdir(folder_.get()), kMakingDev); }

 private:
  static Path WithParents(const std::string& name) {
    MakeFolders((Path(".") / name).parent_path(), 0755);
    return name;
  }

  static void SetAttributes(const Fd& mount, uint64_t attributes) {
    mount_attr change{.attr_set = attributes, .propagation = MS_PRIVATE};
    Check(mount_setattr(mount.get(), "", AT_EMPTY_PATH, &change, sizeof(change)), kMakingDev);
  }

  Fd folder_;
  std::map<std::string, Fd> mounts_;
};

}  // namespace

void ReplaceDevFolder(int container, const GpuFiles& files, const SandboxIdRange& ids) {
  RunOnDedicatedThread([&] {
    Check(unshare(CLONE_FS), "detach a thread");
    DevFolderBuilder dev;
    dev.Enter();
    for (const auto& [name, node] : files.device_nodes) {
      if (ids.rootless) {
        dev.AddMount(name, node, MOUNT_ATTR_RDONLY);  // Only the host's root may create a node.
      } else {
        DevFolderBuilder::AddNewDeviceNode(name, node);
      }
    }
    for (const auto& [name, file] : files.driver_files) {
      dev.AddMount(name, file, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
    }
    for (const auto& [name, target] : files.symlinks) DevFolderBuilder::AddSymlink(name, target);

    // The container cannot change its /dev, so these paths are safe to follow.
    Check(setns(container, CLONE_NEWNS), "enter a sandbox");
    dev.Enter();
    for (const std::string& name : ListFolder(Path("/dev"))) {
      const Path entry = Path("/dev") / name;
      if (DevFolderBuilder::Has(name)) continue;
      if (is_symlink(entry)) {
        DevFolderBuilder::AddSymlink(name, read_symlink(entry));
      } else {
        dev.AddMount(name, entry);
      }
    }
    dev.CoverDev();
  });
}

}  // namespace dsec::backend
