#include "backends/container/container.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include <fmt/format.h>

#include "backends/container/disk_usage.h"
#include "backends/container/live_view.h"
#include "backends/container/supervisor.h"

namespace dsec::backend {
namespace {

constexpr Duration kGuestPatience = 60s;

// All that a container has on the host besides its processes. Making and removing it blocks.
class Holdings {
 public:
  explicit Holdings(Path folder) : folder_(std::move(folder)) {}
  Holdings(const Holdings&) = delete;
  Holdings& operator=(const Holdings&) = delete;
  ~Holdings() {
    BestEffort([&] { RemoveTree(folder_); });
  }

  // Returns the mount of the container's root.
  Fd Prepare(const ContainerHost& host, const Plan& plan, const std::string& scaffold) {
    cgroup_ = host.cgroups.Create(plan.name, plan.limits);
    MakeFolders(folder_);
    MakeFolders(folder_ / "work");
    MakeFolders(upper(), 0755);
    Check(chown(upper().c_str(), host.ids.first, host.ids.first), "hand over", upper().native());

    std::vector<std::string> lower;
    const auto stack = [&](const std::vector<Path>& layers) {
      for (const Path& layer : layers) {
        mounts_.push_back(host.layers.Acquire(layer));
        // overlayfs refuses a layer that comes twice, and the higher one covers the lower anyway.
        std::erase(lower, *mounts_.back());
        lower.push_back(*mounts_.back());
      }
    };
    stack(plan.image);
    lower.push_back(scaffold);
    stack(plan.changes);
    return MountOverlay(lower, fmt::format("../{}/upper", plan.name),
                        fmt::format("../{}/work", plan.name), host.ids);
  }

  [[nodiscard]] Path upper() const { return folder_ / "upper"; }
  [[nodiscard]] Cgroup& cgroup() const { return *cgroup_; }

 private:
  Path folder_;
  std::unique_ptr<Cgroup> cgroup_;
  std::vector<LayerMounts::Mount> mounts_;
};

class Container final : public Sandbox {
 public:
  Container(const ContainerHost& host, const Plan& plan)
      : holdings_(std::make_unique<Holdings>(host.state / plan.name)),
        ids_(host.ids),
        decoy_watch_(host.decoys),
        incidents_(*plan.incidents) {}
  Container(const Container&) = delete;
  Container& operator=(const Container&) = delete;

  ~Container() override {
    BestEffort([&] { Kill(); });
    decoys_.clear();
    Offload([&] { holdings_.reset(); });
  }

  void Start(const ContainerHost& host, Plan plan, const std::string& scaffold) {
    FitToHost(plan.limits, host.cgroups);
    std::vector<Fd> entrances;
    const Fd root = Offload([&] {
      Fd mount = holdings_->Prepare(host, plan, scaffold);
      entrances = cgroup().OpenEntrances();
      return mount;
    });
    auto [channel, guests_channel] = MakeSocketPair(SOCK_STREAM);
    auto [handover, guests_handover] = MakeSocketPair(SOCK_SEQPACKET);
    std::vector<int> fds = {guests_channel.get(), root.get(), guests_handover.get()};
    for (const Fd& entrance : entrances) fds.push_back(entrance.get());
    auto* neighbour = dynamic_cast<Container*>(plan.neighbour);
    const SpawnPlan spawn{.unified_cgroup = cgroup().folders().unified && !entrances.empty(),
                          .own_network = !plan.unconfined_network && neighbour == nullptr,
                          .largest_file = plan.limits.disk,
                          .most_processes = cgroup().Has(Controller::kPids)
                                                ? std::nullopt
                                                : std::optional(plan.limits.pids)};
    init_ = std::make_unique<Child>(neighbour != nullptr
                                        ? Spawner(ids_, neighbour->init_->pidfd()).Spawn(spawn, fds)
                                        : host.spawner.Spawn(spawn, fds));
    channel_ = std::make_unique<guest::Channel>(std::move(channel));
    if (neighbour != nullptr) names_ = neighbour->names_;
    supervision_.Spawn(
        [this, &egress = *plan.egress, socket = std::make_shared<Fd>(std::move(handover))] {
          BestEffort([&] { Supervise(std::move(*socket), egress); });
        });
  }

  guest::Channel& guest() override { return *channel_; }
  [[nodiscard]] std::vector<Capability> warnings() const override { return warnings_; }

  void ShareFiles(Sandbox& neighbour, const std::set<std::string>& hidden) override {
    MountLiveView(dynamic_cast<Container&>(neighbour).init_->pidfd(), init_->pidfd(), hidden);
  }

  void WatchDecoy(const std::string& path) override {
    const Fd root = Open(fmt::format("/proc/{}/root", init_->pid()), O_PATH);
    decoys_.push_back(decoy_watch_.Watch(root, path, incidents_));
  }

  void CollectIncidents() override {
    if (!decoys_.empty()) decoy_watch_.Collect();
    const uint64_t refused = cgroup().RefusedForks();
    if (std::exchange(refused_forks_seen_, refused) == refused) return;
    incidents_.Record({.kind = IncidentKind::kLimitHit, .subject = "pids"});
  }

  void Freeze() override {
    channel_->Suspend({.stop_processes = !cgroup().Has(Controller::kFreezer)}, kGuestPatience);
    frozen_ = true;
    cgroup().Freeze();
  }

  void Thaw() override {
    cgroup().Thaw();
    frozen_ = false;
    channel_->Resume(kGuestPatience);
  }

  Bytes MemoryUsed() override { return cgroup().MemoryUsed(); }

  void ReleaseMemory() override {
    Offload([&] { cgroup().ReleaseMemory(); });
  }

  OutOfMemory TakeOutOfMemory() override {
    const uint64_t kills = cgroup().OutOfMemoryKills();
    if (std::exchange(kills_seen_, kills) == kills) return OutOfMemory::kNo;
    return cgroup().HasReachedMemoryLimit() ? OutOfMemory::kOwnLimit : OutOfMemory::kHost;
  }

  [[nodiscard]] WritableLayer writable_layer() const override {
    return {.folder = holdings_->upper(),
            .first_id = ids_.first,
            .opaque_mark = ids_.rootless ? "user.overlay.opaque" : "trusted.overlay.opaque"};
  }

  Bytes DiskUsed(Bytes enough) override {
    // Its own /proc lists its processes, with or without a cgroup.
    const Path proc = fmt::format("/proc/{}/root/proc", init_->pid());
    return Offload([&] { return MeasureDiskUsage(holdings_->upper(), proc, enough); });
  }

  // The kernel kills a PID namespace with its first process, which it lets go last.
  void Kill() override {
    if (!init_) return;
    const Shield shield;
    init_->Signal(SIGKILL);
    if (std::exchange(frozen_, false)) cgroup().Thaw();
    init_->Wait();
  }

  Error Autopsy(const std::string& symptom) override {
    // A closed channel comes a moment before the end of the process.
    const std::optional<Termination> end = init_->WaitUntil(After(2s));
    Kill();
    // Nothing inside a PID namespace can send its first process SIGKILL.
    if (!end || !end->signaled || end->code != SIGKILL) {
      return {Code::kCrashed, "the sandbox crashed: " + symptom};
    }
    if (cgroup().OutOfMemoryKills() > 0 && cgroup().HasReachedMemoryLimit()) {
      return {Code::kCrashed, "the sandbox crashed: it ran out of memory"};
    }
    return {Code::kLost, "the sandbox was killed from outside"};
  }

 private:
  [[nodiscard]] Cgroup& cgroup() const { return holdings_->cgroup(); }

  void Supervise(Fd handover, Egress& egress) {
    std::vector<Fd> fds = [](Stream stream) {
      stream.AwaitReadable();
      return ReceivePacket(stream.fd()).fds;
    }(Stream(std::move(handover)));
    if (fds.empty()) return;  // It failed to start, and says so on its channel.
    if (fds.size() > 1) names_ = std::make_shared<NameServer>(std::move(fds[1]));
    Supervisor(std::move(fds[0]), init_->pidfd(), names_, egress, incidents_).Run();
  }

  void FitToHost(Limits& limits, const CgroupTree& cgroups) {
    if (limits.memory > cgroups.largest_memory()) {
      limits.memory = cgroups.largest_memory();
      warnings_.push_back({"memory limit", Support::kPartial,
                           "lowered to " + Format(limits.memory) + " to fit this host"});
    }
    if (limits.pids > cgroups.most_pids()) {
      limits.pids = cgroups.most_pids();
      warnings_.push_back({"pids limit", Support::kPartial,
                           fmt::format("lowered to {} to fit this host", limits.pids)});
    }
  }

  std::unique_ptr<Holdings> holdings_;
  IdSpace ids_;
  DecoyWatch& decoy_watch_;
  IncidentLog& incidents_;
  std::unique_ptr<Child> init_;
  std::unique_ptr<guest::Channel> channel_;
  std::vector<Capability> warnings_;
  uint64_t kills_seen_ = 0;
  uint64_t refused_forks_seen_ = 0;
  bool frozen_ = false;
  std::vector<std::shared_ptr<void>> decoys_;
  std::shared_ptr<NameServer> names_;
  FiberGroup supervision_;
};

}  // namespace

std::unique_ptr<Sandbox> StartContainer(const ContainerHost& host, const Plan& plan,
                                        const std::string& scaffold) {
  auto container = std::make_unique<Container>(host, plan);
  container->Start(host, plan, scaffold);
  return container;
}

}  // namespace dsec::backend
