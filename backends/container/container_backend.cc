#include "backends/container/container_backend.h"

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <fmt/format.h>

#include "backends/container/container.h"

namespace dsec::backend {
namespace {

// Layers that come and go with one sandbox should not pile up, nor an image's be mounted anew
// between one sandbox and the next.
constexpr Duration kUnusedLayerGrace = 2s;
constexpr const char* kHowToGetIds =
    "install uidmap, and give this user 65536 ids in /etc/subuid and /etc/subgid";

// A tmpfs for mount points, which is the current folder while it lives.
class MountFolder {
 public:
  explicit MountFolder(Path path) : path_(std::move(path)) {
    if (unshare(CLONE_NEWNS) != 0) {
      throw Error(Code::kUnsupported, SystemError("create a mount namespace").message(),
                  "dsec lacks CAP_SYS_ADMIN here, as it does in an unprivileged container; see "
                  "docs/rootless.md");
    }
    // The host's mounts still reach us, and none of ours reach the host.
    Check(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "make mounts private");
    MakeFolders(path_);
    Check(mount("tmpfs", path_.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "mode=700"),
          "mount a tmpfs");
    Check(chdir(path_.c_str()), "enter", path_.native());
    MakeFolders(kSkeletonFolder);
  }
  MountFolder(const MountFolder&) = delete;
  MountFolder& operator=(const MountFolder&) = delete;
  ~MountFolder() { umount2(path_.c_str(), MNT_DETACH); }

 private:
  Path path_;
};

// The folders and files that every container needs, whatever its image has.
std::string WriteScaffold(const IdSpace& ids, const std::string& name, std::string_view hosts,
                          std::string_view resolver) {
  const Path root = name;
  const auto hand_over = [&](const Path& path, mode_t mode) {
    Check(chown(path.c_str(), ids.first, ids.first), "hand over", path.native());
    Check(chmod(path.c_str(), mode), "hand over", path.native());
  };
  for (const std::string folder : {"dev", "proc", "sys", "etc", "tmp"}) {
    MakeFolders(root / folder);
    hand_over(root / folder, folder == "tmp" ? 01777 : 0755);
  }
  const auto write = [&](const char* file, const std::string& content) {
    WriteFile(root / file, content);
    hand_over(root / file, 0644);
  };
  write("etc/hostname", fmt::format("{}\n", kSandboxHostName));
  write("etc/hosts", fmt::format("{}\n127.0.0.1 {}\n", hosts, kSandboxHostName));
  write("etc/resolv.conf", std::string(resolver));
  return name;
}

class ContainerBackend final : public Backend {
 public:
  ContainerBackend(Path state, const IdSpace& ids, const CgroupTree& cgroups)
      : state_(std::move(state)),
        ids_(ids),
        cgroups_(cgroups),
        mounts_(state_ / "mounts"),
        confined_scaffold_(WriteScaffold(ids, "confined", "127.0.0.1 localhost\n::1 localhost",
                                         fmt::format("nameserver {}\n", kNameServerAddress))),
        unconfined_scaffold_(WriteScaffold(ids, "unconfined",
                                           ReadFileIfPresent("/etc/hosts").value_or(""),
                                           ReadFileIfPresent("/etc/resolv.conf").value_or(""))),
        spawner_(ids),
        layers_(spawner_.id_namespace().get()) {
    upkeep_.Spawn([this] {
      for (;;) {
        SleepFor(kUnusedLayerGrace);
        Offload([&] { layers_.ReleaseUnused(); });
      }
    });
  }

  std::unique_ptr<Sandbox> Start(const Plan& plan) override {
    if (ids_.count == 1 && plan.user != "root" && plan.user != "0" && plan.user != "0:0") {
      throw Error(Code::kInvalid,
                  fmt::format("nothing can run as '{}' here: sandboxes have only root", plan.user),
                  kHowToGetIds);
    }
    return StartContainer({state_, ids_, cgroups_, spawner_, layers_, decoys_}, plan,
                          plan.unconfined_network ? unconfined_scaffold_ : confined_scaffold_);
  }

  [[nodiscard]] std::vector<Capability> Capabilities() const override {
    if (ids_.count > 1) {
      return {
          {"containers", Support::kFull,
           fmt::format("namespaces and seccomp; root inside is host user {}", ids_.first_on_host)}};
    }
    return {{"containers", Support::kPartial,
             fmt::format(
                 "root inside is your own user and the only one, so most package installs fail; {}",
                 kHowToGetIds)}};
  }

 private:
  Path state_;
  IdSpace ids_;
  const CgroupTree& cgroups_;
  MountFolder mounts_;
  std::string confined_scaffold_;
  std::string unconfined_scaffold_;
  Spawner spawner_;
  LayerMounts layers_;
  DecoyWatch decoys_;
  FiberGroup upkeep_;
};

}  // namespace

std::unique_ptr<Backend> MakeContainerBackend(const Path& state, const IdSpace& ids,
                                              const CgroupTree& cgroups) {
  return std::make_unique<ContainerBackend>(state, ids, cgroups);
}

}  // namespace dsec::backend
