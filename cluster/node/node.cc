#include "cluster/node/node.h"

#include <unistd.h>

#include <algorithm>

#include <fmt/format.h>

#include "backends/container/container_backend.h"
#include "backends/fncall/fncall_backend.h"
#include "backends/vm/vm_backend.h"
#include "base/child.h"
#include "envspec/review.h"
#include "sdk/config.h"

namespace dsec {
namespace {

constexpr Duration kUpkeepInterval = 200ms;
constexpr Duration kIdleBeforeShedding = 5s;
constexpr Duration kSheddingInterval = 40s;
// A node that was killed may hold its folder this long after it has let go of its home.
constexpr Duration kDyingTime = 2s;
constexpr size_t kMostShedAtOnce = 256;
constexpr int kMostForks = 4096;
constexpr int kForksAtOnce = 16;

std::string NodeIdOf(const ScratchFolder& state) {
  const std::string name = state.path().filename();
  return name.substr(name.find('-') + 1);
}

// A dead node's sandboxes died with it, and its mounts with its namespace. The rest is here.
void SweepDeadNodes(const Path& scratch, Store& store) {
  for (ScratchFolder& state : ScratchFolder::Abandoned(scratch)) {
    const bool swept = BestEffort([&] {
      backend::CgroupTree::Sweep(state.path());
      store.layers().Release({"nodes/" + NodeIdOf(state)});
    });
    if (!swept) state.Abandon();
  }
}

ScratchFolder SweepAndClaim(const Path& scratch, Store& store) {
  SweepDeadNodes(scratch, store);
  return ScratchFolder(scratch);
}

template <class Task>
void Repeat(FiberGroup& fibers, Task task) {
  fibers.Spawn([task] {
    for (;;) {
      SleepFor(kUpkeepInterval);
      BestEffort(task);
    }
  });
}

}  // namespace

Node::Node(const Home& home, const Path& scratch, const backend::IdSpace& ids)
    : uplink_{.site = backend::Site::Of(ReadConfig(home, "network")),
              .connections = Semaphore(MostConnections(RaiseOpenFileLimit()))},
      store_(home),
      state_(SweepAndClaim(absolute(scratch), store_)),
      id_(NodeIdOf(state_)),
      name_(HostName()),
      images_(store_, {"nodes/" + id_}),
      layers_(home, store_, ids, state_.path(), absolute(scratch)),
      machines_(store_, layers_, state_.path()),
      cgroups_(state_.path()),
      container_host_(state_.path(), ids, cgroups_),
      admission_(state_.path(), cgroups_) {
  backends_[BackendKind::kContainer] = backend::MakeContainerBackend(container_host_);
  backends_[BackendKind::kFnCall] =
      backend::MakeFnCallBackend(container_host_, *backends_[BackendKind::kContainer]);
  for (const auto& [kind, backend] : backends_) {
    std::ranges::move(backend->Capabilities(), std::back_inserter(capabilities_));
  }
  backends_[BackendKind::kVm] = backends_[BackendKind::kMicroVm] = backend::MakeVmBackend(
      container_host_, state_.path(), state_.path().parent_path() / "machines");
  capabilities_.push_back(layers_.Describe());
  for (Capability& limit : cgroups_.Capabilities()) capabilities_.push_back(std::move(limit));
  capabilities_.push_back(
      {"disk limit", Support::kPartial,
       "soft: usage is watched, so a fast writer passes it before it is stopped"});
  upkeep_.Spawn([this] {
    SleepFor(kDyingTime);
    BestEffort([&] { Offload([&] { SweepDeadNodes(state_.path().parent_path(), store_); }); });
  });
  Repeat(upkeep_, [this] { ExpireIdle(); });
  Repeat(upkeep_, [this] { ShedIdle(); });
  Repeat(upkeep_, [this] { WatchDisk(); });
  Repeat(upkeep_, [this] { images_.ReleaseUnused(); });
}

Node::~Node() {
  const Shield shield;
  upkeep_.Abort();
  shedding_.Abort();
  BestEffort([&] {
    StopAll();
    backends_.clear();
    store_.layers().Release({"nodes/" + id_});
  });
}

SandboxInfo Node::Create(const CreateRequest& request, const OperationId& operation) {
  if (operation.empty()) return Boot(request, operation);
  created_.Await([&] { return !creations_.contains(operation) || creations_[operation]; });
  const auto [creation, is_first] = creations_.try_emplace(operation);
  if (const std::optional<SandboxId>& first = creation->second) {
    return tenants_.at(*first)->sandbox->info();
  }
  const Defer announce([&, place = creation] {
    if (!place->second) creations_.erase(place);  // A failure may be tried again.
    created_.NotifyAll();
  });
  SandboxInfo info = Boot(request, operation);
  creation->second = info.id;
  return info;
}

SandboxInfo Node::Boot(const CreateRequest& request, const OperationId& operation,
                       const Likeness* parent) {
  const Digest digest = store_.Resolve(request.image);
  const std::shared_ptr<const Image> image = images_.Hold(digest);
  const Runtime runtime = image->runtime.With(request.runtime);
  if (!runtime.Workdir().starts_with('/')) {
    throw Error(Code::kInvalid, "workdir must be an absolute path");
  }
  SandboxInfo info{.id = {id_ + "-" + RandomHex(12)},
                   .node = name_,
                   .image = request.image,
                   .digest = digest,
                   .backend = runtime.backend.value_or(BackendKind::kContainer),
                   .created = UnixTime(),
                   .idle_timeout = runtime.idle_timeout.value_or(kDefaultIdleTimeout),
                   .network = runtime.network.value_or(Network()),
                   .labels = request.labels};
  ApplyCeiling(info);
  const std::shared_ptr<Tenant> neighbour = request.share ? Find(request.share->with) : nullptr;
  if (neighbour && (neighbour->sandbox->info().backend != info.backend ||
                    neighbour->sandbox->info().network.mode == NetworkMode::kUnconfinedHost)) {
    throw Error(Code::kInvalid,
                "only sandboxes of one backend, without the host's network, can share");
  }
  if (info.backend != BackendKind::kVm && !image->layers.empty() &&
      image->layers[0].name == "disk") {
    throw Error(Code::kInvalid, "an image whose base is a disk runs only on the backend 'vm'");
  }
  for (const Capability& capability : capabilities_) {
    // Only the host's own limits on memory and CPU time bind a machine.
    const bool applies = !IsMachine(info.backend) || capability.support == Support::kMissing;
    if (applies && capability.support != Support::kFull) info.warnings.push_back(capability);
  }
  Admit();

  auto owned = std::make_unique<HostedSandbox>(std::move(info), image, runtime, NewHolder(),
                                               NodeServices{store_, layers_, machines_, uplink_});
  ++occupied_;
  // Off the request's path: removing a sandbox takes as long as starting it.
  const auto remove = [this](HostedSandbox* ended) {
    removals_.Spawn([this, ended] {
      std::default_delete<HostedSandbox>()(ended);
      --occupied_;
    });
  };
  const std::shared_ptr<HostedSandbox> sandbox(owned.release(), remove);
  sandbox->Boot(*backends_.at(sandbox->info().backend), request,
                neighbour ? neighbour->sandbox.get() : nullptr, parent);
  tenants_[sandbox->info().id] =
      std::make_shared<Tenant>(Tenant{.sandbox = sandbox, .creation = operation});
  return sandbox->info();
}

// What is only kept warm makes way, for the next request at least.
void Node::Admit() {
  size_t descriptors = 0;
  for (const auto& [kind, backend] : backends_) descriptors += backend->CountExtraDescriptors();
  try {
    admission_.Admit(occupied_, descriptors);
  } catch (const Error&) {
    Cool();
    throw;
  }
}

void Node::Cool() {
  for (const auto& [kind, backend] : backends_) backend->Cool();
}

// The policy itself checks each connection against the ceiling. This only makes that known.
void Node::ApplyCeiling(SandboxInfo& info) const {
  const std::optional<Network>& ceiling = uplink_.site.ceiling;
  if (!ceiling) return;
  if (info.network.mode == NetworkMode::kUnconfinedHost) {
    // All that the ceiling allows, and the internet, so that a refusal names the ceiling.
    info.network = {NetworkMode::kAllowlist, ceiling->allow};
    info.network.allow.emplace_back("public");
  }
  info.warnings.push_back(
      {"network", Support::kPartial, "this node allows at most: " + ceiling->Describe()});
}

Holder Node::NewHolder() { return {fmt::format("nodes/{}/{}", id_, RandomHex(12))}; }

template <class Body>
auto Node::WithHolder(const Body& body) {
  const Holder holder = NewHolder();
  const Defer release([&] { BestEffort([&] { Release(holder); }); });
  return body(holder);
}

SandboxList Node::Fork(HostedSandbox& parent, int count) {
  if (count < 1 || count > kMostForks) {
    throw Error(Code::kInvalid, fmt::format("a sandbox forks into 1 to {} others", kMostForks));
  }
  return WithHolder([&](const Holder& holder) {
    const Likeness likeness = parent.Clone(holder);
    const CreateRequest request{.image = parent.info().digest.text,
                                .runtime = parent.runtime(),
                                .from = likeness.snapshot,
                                .labels = {{"parent", parent.info().id.text}}};
    SandboxList forks;
    try {
      FiberGroup starting;
      for (int i = 0; i < count; ++i) {
        starting.Join(kForksAtOnce);
        starting.Spawn([&] {
          SandboxInfo fork = Boot(request, {}, &likeness);
          forks.sandboxes.push_back(std::move(fork));
        });
      }
      starting.Join();
    } catch (const std::exception&) {
      for (const SandboxInfo& fork : forks.sandboxes) Stop(fork.id);
      throw;
    }
    return forks;
  });
}

Packed Node::Pack(HostedSandbox& sandbox, const PackRequest& request) {
  return WithHolder([&](const Holder& holder) { return sandbox.Pack(request, holder); });
}

Review Node::ReviewChanges(const ReviewRequest& request) {
  const std::shared_ptr<const Image> image = images_.Hold(store_.Resolve(request.image));
  return Offload([&] {
    return ReviewSnapshot(store_.layers(), image->digests(), request,
                          image->runtime.With(request.runtime).Workdir());
  });
}

void Node::Stop(const SandboxId& id) {
  const auto place = tenants_.extract(id);
  if (!place) return;
  creations_.erase(place.mapped()->creation);
  place.mapped()->sandbox->End({Code::kLost, "the sandbox was stopped"});
}

void Node::StopAll() {
  {
    FiberGroup stopping;
    for (const auto& tenant : tenants_) stopping.Spawn([this, id = tenant.first] { Stop(id); });
    stopping.Join();
  }
  removals_.Join();
}

void Node::Release(const Holder& holder) {
  Offload([&] { store_.layers().Release(holder); });
}

void Node::Trim() {
  Cool();
  for (const auto& [kind, backend] : backends_) backend->Purge();
  Offload([&] { layers_.Trim(); });
}

std::shared_ptr<Node::Tenant> Node::Find(const SandboxId& id) const {
  if (const auto found = tenants_.find(id); found != tenants_.end()) return found->second;
  throw Error(Code::kLost, fmt::format("there is no sandbox {:.64}", id.text),
              "it was stopped, it was idle for too long, or its node has restarted");
}

HttpResponse Node::Visit(const SandboxId& id,
                         const std::function<HttpResponse(HostedSandbox&)>& request) {
  const std::shared_ptr<Tenant> tenant = Find(id);
  ++tenant->requests;
  const Defer leave([&] {
    --tenant->requests;
    tenant->last_request = Clock::now();
  });
  return request(*tenant->sandbox);
}

SandboxList Node::List() const {
  SandboxList list;
  for (const auto& [id, tenant] : tenants_) list.sandboxes.push_back(tenant->sandbox->info());
  std::ranges::sort(list.sandboxes, {}, &SandboxInfo::created);
  return list;
}

NodeInfo Node::Describe() const {
  NodeInfo info{.id = id_,
                .name = name_,
                .version = DSEC_VERSION,
                .pid = getpid(),
                .cores = UsableCores(),
                .sandboxes = static_cast<int>(tenants_.size()),
                .capabilities = capabilities_};
  std::ranges::move(backends_.at(BackendKind::kVm)->Capabilities(),
                    std::back_inserter(info.capabilities));
  for (const auto& [kind, backend] : backends_) info.backends.push_back(kind);
  return info;
}

void Node::ExpireIdle() {
  const Deadline now = Clock::now();
  const auto is_expired = [&](const Tenant& tenant) {
    return tenant.requests == 0 && now > tenant.last_request + tenant.sandbox->info().idle_timeout;
  };
  std::vector<SandboxId> expired;
  for (const auto& [id, tenant] : tenants_) {
    if (is_expired(*tenant)) expired.push_back(id);
  }
  for (const SandboxId& id : expired) {
    // A request may have come while an earlier one was being stopped.
    if (tenants_.contains(id) && is_expired(*tenants_[id])) Stop(id);
  }
}

// Again after a while, since files cannot be let go until they have reached the disk.
void Node::ShedIdle() {
  const Deadline now = Clock::now();
  const auto is_due = [&](const Tenant& tenant) {
    return tenant.requests == 0 && now > tenant.last_request + kIdleBeforeShedding &&
           (tenant.last_shed < tenant.last_request || now > tenant.last_shed + kSheddingInterval);
  };
  std::vector<std::weak_ptr<Tenant>> due;
  for (const auto& [id, tenant] : tenants_) {
    if (is_due(*tenant)) due.push_back(tenant);
  }
  for (const std::weak_ptr<Tenant>& each : due) {
    if (const std::shared_ptr<Tenant> tenant = each.lock(); tenant && is_due(*tenant)) {
      tenant->last_shed = now;
      // Side by side, since a starved one can take long to answer.
      shedding_.Spawn([tenant] { BestEffort([&] { tenant->sandbox->Shed(); }); });
    }
    Yield();
    shedding_.Join(kMostShedAtOnce);
  }
}

// Measures the sandboxes that may have written: those in use, and all of them whenever the disk has
// filled noticeably. Measuring one gets at most a twentieth of the time.
void Node::WatchDisk() {
  const Bytes free = FreeDisk(state_.path());
  const bool filling =
      free.count + MiB(64).count < free_at_full_watch_.count || free < kDiskReserve;
  if (filling || free > free_at_full_watch_) free_at_full_watch_ = free;

  std::vector<std::shared_ptr<Tenant>> due;
  for (const auto& [id, tenant] : tenants_) {
    const Duration since = Clock::now() - tenant->last_measured;
    const bool used = tenant->requests > 0 || tenant->last_request > tenant->last_measured;
    if (since > std::max(kUpkeepInterval, 20 * tenant->measuring) &&
        (used || filling || since > 1min)) {
      due.push_back(tenant);
    }
  }
  for (const std::shared_ptr<Tenant>& tenant : due) {
    tenant->last_measured = Clock::now();
    tenant->disk_used = {};
    BestEffort([&] { tenant->disk_used = tenant->sandbox->EnforceDiskLimit(); });
    // A call's files are mostly in memory, so ending it would free no disk.
    if (tenant->sandbox->info().backend == BackendKind::kFnCall) tenant->disk_used = {};
    tenant->measuring = Clock::now() - tenant->last_measured;
  }

  if (due.empty() || FreeDisk(state_.path()) >= kDiskReserve) return;
  const auto largest =
      std::ranges::max(due, {}, [](const auto& tenant) { return tenant->disk_used; });
  if (largest->disk_used < MiB(16)) return;  // Someone else has filled the disk.
  largest->sandbox->End({Code::kLost, "the host ran out of disk"});
  largest->sandbox->Vacate();
}

}  // namespace dsec
