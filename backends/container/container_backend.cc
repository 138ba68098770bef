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

// A tmpfs for mount points, which is the current folder while it lives.
class MountFolder {
 public:
  explicit MountFolder(Path path) : path_(std::move(path)) {
    if (unshare(CLONE_NEWNS) != 0) {
      throw Error(Code::kUnsupported, SystemError("create a mount namespace").message(),
                  "containers need root: run dsec with sudo");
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
std::string WriteScaffold(const std::string& name, std::string_view hosts,
                          std::string_view resolver) {
  const Path root = name;
  const auto hand_over = [](const Path& path, mode_t mode) {
    Check(chown(path.c_str(), kFirstHostId, kFirstHostId), "hand over", path.native());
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
  ContainerBackend(Path state, const CgroupTree& cgroups)
      : state_(std::move(state)),
        cgroups_(cgroups),
        mounts_(state_ / "mounts"),
        confined_scaffold_(WriteScaffold("confined", "127.0.0.1 localhost\n::1 localhost",
                                         fmt::format("nameserver {}\n", kNameServerAddress))),
        unconfined_scaffold_(WriteScaffold("unconfined",
                                           ReadFileIfPresent("/etc/hosts").value_or(""),
                                           ReadFileIfPresent("/etc/resolv.conf").value_or(""))),
        layers_(spawner_.id_namespace().get()) {
    upkeep_.Spawn([this] {
      for (;;) {
        SleepFor(kUnusedLayerGrace);
        Offload([&] { layers_.ReleaseUnused(); });
      }
    });
  }

  std::unique_ptr<Sandbox> Start(const Plan& plan) override {
    return StartContainer({state_, cgroups_, spawner_, layers_, decoys_}, plan,
                          plan.unconfined_network ? unconfined_scaffold_ : confined_scaffold_);
  }

  [[nodiscard]] std::vector<Capability> Capabilities() const override {
    return {{"containers", Support::kFull,
             fmt::format("namespaces and seccomp; root inside is host user {}", kFirstHostId)}};
  }

 private:
  Path state_;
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

std::unique_ptr<Backend> MakeContainerBackend(const Path& state, const CgroupTree& cgroups) {
  return std::make_unique<ContainerBackend>(state, cgroups);
}

}  // namespace dsec::backend
