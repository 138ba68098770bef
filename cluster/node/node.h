// One machine's sandboxes: their admission and their lifetimes. All of it runs on fibers.

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "backends/container/container_host.h"
#include "base/lock.h"
#include "cluster/node/admission.h"
#include "cluster/node/hosted_sandbox.h"
#include "cluster/node/image_holds.h"
#include "sdk/home.h"
#include "sdk/review.h"

namespace dsec {

class Node {
 public:
  // Sweeps what dead nodes left in `scratch`, then makes its own folder there. The process must
  // have no other threads yet.
  Node(const Home& home, const Path& scratch, const backend::IdSpace& ids);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  // With an `operation`, a repeat finds the first sandbox, for as long as that lives.
  SandboxInfo Create(const CreateRequest& request, const OperationId& operation);
  SandboxList Fork(HostedSandbox& parent, int count);
  Packed Pack(HostedSandbox& sandbox, const PackRequest& request);
  Review ReviewChanges(const ReviewRequest& request);
  void Stop(const SandboxId& id);
  void StopAll();
  void Release(const Holder& holder);
  void Trim();

  // Runs a request on a sandbox, which is not idle meanwhile. Throws kLost if there is none such.
  HttpResponse Visit(const SandboxId& id,
                     const std::function<HttpResponse(HostedSandbox&)>& request);

  [[nodiscard]] SandboxList List() const;
  [[nodiscard]] NodeInfo Describe() const;
  [[nodiscard]] bool empty() const { return occupied_ == 0; }

 private:
  struct Tenant {
    std::shared_ptr<HostedSandbox> sandbox;
    OperationId creation;
    int requests = 0;
    Deadline last_request = Clock::now();
    Deadline last_measured = Clock::now();
    Deadline last_shed;
    Duration measuring{};  // How long that took.
    Bytes disk_used;
  };

  SandboxInfo Boot(const CreateRequest& request, const OperationId& operation,
                   const Likeness* parent = nullptr);
  [[nodiscard]] std::shared_ptr<Tenant> Find(const SandboxId& id) const;
  void ApplyCeiling(SandboxInfo& info) const;
  void Admit();
  void Cool();
  Holder NewHolder();
  template <class Body>
  auto WithHolder(const Body& body);
  void ExpireIdle();
  void ShedIdle();
  void WatchDisk();

  backend::Uplink uplink_;
  Store store_;
  ScratchFolder state_;
  std::string id_;
  std::string name_;
  ImageHolds images_;
  LayerSupply layers_;
  MachineSupply machines_;
  backend::CgroupTree cgroups_;
  backend::ContainerHost container_host_;
  std::map<BackendKind, std::shared_ptr<backend::Backend>> backends_;
  std::vector<Capability> capabilities_;  // But for those of virtual machines.

  std::map<SandboxId, std::shared_ptr<Tenant>> tenants_;
  std::map<OperationId, std::optional<SandboxId>> creations_;  // Empty while under way.
  Condition created_;
  uint64_t occupied_ = 0;  // Counts sandboxes that are still starting or being removed too.
  Admission admission_;
  Bytes free_at_full_watch_;
  FiberGroup removals_;
  FiberGroup shedding_;
  FiberGroup upkeep_;
};

}  // namespace dsec
