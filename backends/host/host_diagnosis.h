// Explains why this host refuses something that sandboxes need, and how to change that. The
// explanations become the hints of the node's errors, and lines of `dsec doctor`.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/os/file.h"

namespace dsec::backend {

// What the explanations depend on.
struct HostFacts {
  enum class KvmDevice : uint8_t { kUsable, kAbsent, kForbidden };

  bool is_container = false;
  bool is_wsl = false;
  bool apparmor_restricts_user_namespaces = false;
  std::string user_namespace_sysctl;  // The name of a sysctl that forbids them, if one does.
  bool has_virtualization_extensions = false;
  KvmDevice kvm = KvmDevice::kAbsent;

  // Reads them from /proc, /dev and the other usual places beneath `root`.
  static HostFacts Read(const Path& root = "/");

  // For a failure to create a user or mount namespace, or to mount in one.
  [[nodiscard]] std::string NamespaceHint() const;
  // For a failure to mount an overlay, which is usually due to the filesystem of its upper folder.
  [[nodiscard]] std::string OverlayHint() const;
  // Why KVM must not be tried, or nothing if it may work.
  [[nodiscard]] std::optional<std::string> KvmObstacle() const;
};

}  // namespace dsec::backend
