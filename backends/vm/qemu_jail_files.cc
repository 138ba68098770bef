#include "backends/vm/qemu_jail_files.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/codec/digest.h"
#include "base/defer.h"
#include "base/error.h"

namespace dsec::backend {
namespace {

void MakeReadOnly(const Path& target, unsigned flags) {
  mount_attr change{.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID};
  Check(mount_setattr(AT_FDCWD, target.c_str(), flags, &change, sizeof(change)),
        "set the read-only flag on", target.native());
}

// Each file is its own mount, so that QEMU cannot replace it with a symlink for the node to follow.
void BindInto(const Path& source, const Path& target) {
  is_directory(source) ? MakeFolders(target, 0755) : WriteFile(target, "");
  Check(mount(source.c_str(), target.c_str(), nullptr, MS_BIND | MS_REC, nullptr), "mount",
        source.native());
}

// Creates a new device node if possible, since the sandboxes' uids may not have access to the
// host's.
void AddDevice(const Path& device, const Path& target, const SandboxIdRange& ids) {
  if (ids.rootless) {
    BindInto(device, target);
    return;
  }
  Check(mknod(target.c_str(), S_IFCHR, Stat(Open(device, O_PATH).get()).st_rdev), "create",
        target.native());
  Check(chmod(target.c_str(), 0666), "set the mode of", target.native());
}

}  // namespace

Fd QemuJailFiles::Build(const SandboxIdRange& ids) const {
  const Path root = "jail-" + RandomHex(12);
  MakeFolders(root);
  const Defer remove([&] {
    umount2(root.c_str(), MNT_DETACH);
    rmdir(root.c_str());
  });
  Check(mount("tmpfs", root.c_str(), "tmpfs", MS_NOSUID, "mode=755"), "mount a tmpfs");
  for (const char* folder : {"dev", "etc", "proc", "sys"}) MakeFolders(root / folder, 0755);
  BindInto("/usr", root / "usr");
  MakeReadOnly(root / "usr", AT_RECURSIVE);
  for (const char* folder : {"lib", "lib64"}) {
    create_symlink(Path("usr") / folder, root / folder);
  }
  for (const std::string device : {"null", "urandom"}) {
    AddDevice("/dev/" + device, root / "dev" / device, ids);
  }
  if (has_kvm) AddDevice("/dev/kvm", root / "dev/kvm", ids);
  for (const auto& [name, text] : texts) WriteFile(root / name, text);
  for (const auto& [name, file] : readable) {
    BindInto(file, root / name);
    MakeReadOnly(root / name, 0);
  }
  for (const auto& [name, file] : writable) {
    Check(chown(file.c_str(), ids.first, ids.first), "change the owner of", file.native());
    BindInto(file, root / name);
  }
  MakeReadOnly(root, 0);
  return Fd(
      Check(open_tree(AT_FDCWD, root.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE),
            "detach a jail"));
}

}  // namespace dsec::backend
