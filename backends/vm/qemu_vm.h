// One virtual machine on the host: its disk and state files, its cgroup, its channel, and the QEMU
// process that runs it. A saved VM needs no QEMU process. VmSandbox and VmTemplateCache use this
// class to boot, save and restore VMs.

#pragma once

#include <memory>
#include <optional>

#include "backends/vm/private_pages.h"
#include "backends/vm/qemu_process.h"
#include "backends/vm/vm_hardware.h"
#include "base/process/file_lock.h"

namespace dsec::backend {

// Only a machine that boots from its own disk can do without the guest.
inline bool RunsGuest(const SandboxPlan& plan) {
  return !plan.boot_files.disk || plan.runtime.guest.value_or(true);
}

// The node's resources that all its virtual machines share.
struct VmHost {
  ContainerHost& containers;
  Path state;  // The node's own folder.
};

class QemuVm {
 public:
  // Uses only the layers, boot files, limits and network of `plan`.
  QemuVm(const VmHost& host, VmHardware hardware, SandboxPlan plan);
  QemuVm(const QemuVm&) = delete;
  QemuVm& operator=(const QemuVm&) = delete;
  ~QemuVm();

  // Creates new disks and boots from them.
  void Boot(VmStartMode start_mode);
  // Stops the VM, and writes all that Restore needs to its folder.
  void Save();
  // Copies the state of a saved VM from the folder `saved`. `source_template` is the folder of the
  // template that the saved VM descends from, or empty if it booted without a template.
  void CopyState(const Path& saved, Path source_template);
  void CopyStateTo(const Path& copy) const;
  // Starts QEMU from the state in the VM's folder. Throws guest::GuestChannelBroken if QEMU rejects
  // it.
  void Restore();
  void Continue();
  // Ends QEMU without breaking the channel.
  void EndQemu() { qemu_.reset(); }
  // Does not wait for QEMU to exit. The VM cannot be restored afterwards.
  void Kill();

  // Null while QEMU is not running. Keep a copy of the pointer while waiting for the process.
  [[nodiscard]] std::shared_ptr<QemuProcess> qemu() const { return qemu_; }
  guest::GuestChannel& channel() { return *channel_; }
  Cgroup& cgroup() { return *cgroup_; }
  [[nodiscard]] const Path& folder() const { return folder_->path(); }
  [[nodiscard]] const Path& source_template() const { return source_template_; }
  [[nodiscard]] const VmHardware& hardware() const { return hardware_; }
  [[nodiscard]] const SandboxPlan& plan() const { return plan_; }
  std::shared_ptr<const void> TakeCaptured() { return std::exchange(plan_.captured, nullptr); }
  [[nodiscard]] std::vector<guest::VmLayerLocation> ChangeLayerLocations() const;

 private:
  [[nodiscard]] std::function<CpuSample()> PrepareSample() const;
  void MakeDisks();
  void Launch(VmStartMode start_mode);
  [[nodiscard]] QemuJailFiles JailFor() const;
  void LocateMemory();
  void WithVideoMemory(void (*use)(const ProcessMemoryRange&, const Path&)) const;

  const VmHost& host_;
  VmHardware hardware_;
  SandboxPlan plan_;
  std::optional<ScratchFolder> folder_;
  Path source_template_;
  bool writes_template_ = false;
  bool is_killed_ = false;
  std::unique_ptr<Cgroup> cgroup_;
  Fd guest_end_;  // The guest's end of the channel, which each new QEMU process inherits.
  std::optional<guest::GuestChannel> channel_;
  std::shared_ptr<QemuProcess> qemu_;
  ProcessMemoryRange memory_;
};

}  // namespace dsec::backend
