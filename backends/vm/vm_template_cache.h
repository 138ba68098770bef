// A template is a VM that has booted and been saved. The VM backend restores sandboxes from
// templates instead of booting each one. Templates are cached in a folder that all nodes on a host
// share. They are valid until the host restarts, and the least recently used ones are evicted.

#pragma once

#include <map>
#include <memory>
#include <optional>

#include "backends/vm/qemu_vm.h"

namespace dsec::backend {

struct VmTemplate {
  VmHardware hardware;
  Path folder;
  Fd in_use_lock;  // A shared lock, which prevents eviction.
};

class VmTemplateCache {
 public:
  VmTemplateCache(const VmHost& host, Path folder) : host_(host), folder_(std::move(folder)) {}

  // Returns the template for `hardware` and `plan`, and boots it if it is not cached. Also chooses
  // the accelerator. Throws kInternal, with the last lines of the console, if the VM does not boot.
  std::shared_ptr<const VmTemplate> GetOrBoot(VmHardware hardware, const SandboxPlan& plan);

  // Empty until a boot has shown whether KVM works here.
  [[nodiscard]] std::optional<QemuAccelerator> KnownAccelerator() const;
  // Why KVM is not even tried, if it is not.
  [[nodiscard]] const std::optional<std::string>& KvmObstacle() const;
  // Removes unused templates, except the `kept` most recently used. Blocks the thread.
  void EvictUnused(size_t kept);

 private:
  [[nodiscard]] Path TemplateFolder(const VmHardware& hardware, const SandboxPlan& plan) const;
  [[nodiscard]] Path AcceleratorFile() const;
  void BootInto(const Path& template_folder, const VmHardware& hardware, const SandboxPlan& plan,
                Duration timeout);
  QemuAccelerator TryKvm(VmHardware hardware, const SandboxPlan& plan);
  void RequireNoRecentFailure(const Path& template_folder);

  const VmHost& host_;
  Path folder_;
  std::map<Path, std::pair<Deadline, Error>> failures_;
  // Found at first use, since reading /proc/cpuinfo would slow the start of a large node.
  mutable std::optional<std::optional<std::string>> kvm_obstacle_;
};

}  // namespace dsec::backend
