// Implements the Sandbox interface on top of a QemuVm. The VM backend creates one for each sandbox.

#pragma once

#include <memory>
#include <set>

#include "backends/vm/qemu_screen.h"
#include "backends/vm/vm_template_cache.h"
#include "backends/vm/writable_layer_fetcher.h"

namespace dsec::backend {

class VmSandbox final : public Sandbox {
 public:
  // What Plan::captured points to.
  struct CapturedState {
    VmHardware hardware;
    std::shared_ptr<const VmTemplate> source_template;
    std::shared_ptr<ScratchFolder> state;
    guest::VmEventReport report;
    std::vector<guest::CommandTimeouts::Timeout> timeouts;
  };

  // `source_template` is null for a VM that boots without a template.
  VmSandbox(const VmHost& host, VmHardware hardware, SandboxPlan plan,
            std::shared_ptr<const VmTemplate> source_template, std::vector<Capability> warnings);

  void Start();
  [[nodiscard]] const SandboxPlan& plan() const { return vm_.plan(); }

  guest::GuestChannel& guest() override;
  [[nodiscard]] std::vector<Capability> warnings() const override { return warnings_; }
  std::set<std::string> ShareFiles(Sandbox& neighbour,
                                   const std::set<std::string>& hidden) override;
  void WatchDecoy(const std::string& path) override;
  void ApplyEgressChange() override;
  Screen* screen() override { return vm_.hardware().is_microvm() ? nullptr : &screen_; }
  void CollectIncidents() override;
  void Freeze() override;
  void Thaw() override;
  Bytes MemoryUsed() override;
  // The balloon device already returns free memory to the host.
  Bytes MemoryToRelease() override { return {}; }
  // Saves the VM and ends QEMU. Thaw restores the VM.
  void ReleaseMemory() override;
  OomKillCause TakeOomKillCause() override;
  WritableLayer ReadWritableLayer() override { return upper_.Fetch(guest()); }
  std::shared_ptr<const void> Capture() override;
  // The layers of a VM that shares another are not those that a fork would be given.
  [[nodiscard]] bool can_capture() const override { return plan().neighbour == nullptr; }
  Bytes DiskUsed(Bytes stop_above) override;
  void Kill() override { vm_.Kill(); }
  Error DiagnoseFailure(const std::string& symptom) override;

 private:
  [[nodiscard]] bool has_guest() const override { return RunsGuest(vm_.plan()); }
  void Refresh(std::string identity);
  void ForkGuest(const SandboxPlan& neighbour);
  // Runs `work`, which saves or restores the VM. If it fails, the sandbox is lost.
  void SaveOrRestore(const std::function<void()>& work);

  const VmHost& host_;
  std::shared_ptr<const VmTemplate> source_template_;
  std::vector<Capability> warnings_;
  QemuVm vm_;
  WritableLayerFetcher upper_;
  QemuScreen screen_{vm_};
  bool is_frozen_ = false;
  std::set<std::string> decoys_;
  guest::VmEventReport report_;
  uint64_t kills_seen_ = 0;
  std::vector<uint16_t> forwarded_;
  std::string loss_reason_;
};

}  // namespace dsec::backend
