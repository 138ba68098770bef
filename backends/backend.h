// The interface that the node (cluster/node/) uses to run sandboxes. container/, fncall/ and vm/
// implement it. Every method is called from a fiber.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "backends/gpu/gpu_files.h"
#include "backends/guest/node_side/guest_channel.h"
#include "backends/guest/protocol/vm_protocol.h"
#include "backends/host/vm_boot_files.h"
#include "backends/network/egress_proxy.h"
#include "backends/network/link_pipes.h"
#include "base/codec/digest.h"
#include "base/error.h"
#include "base/os/file.h"
#include "sdk/api/node_info.h"
#include "sdk/api/runtime.h"
#include "sdk/api/screen.h"
#include "sdk/api/services.h"

namespace dsec::backend {

class Sandbox;

// What a kind of sandbox boots from. Only a virtual machine boots from anything.
enum class BootSourceKind : uint8_t { kNothing, kKernel, kDisk };

struct PythonLibrary {
  std::shared_ptr<const std::string> zip;  // Null if there is none.
  Digest digest;
};

struct SandboxPlan {
  // The layers, lowest first: EROFS files, or unpacked folders where those cannot be mounted. The
  // backend's own files (such as /etc/hosts) go above `image` and below `changes`.
  std::vector<Path> image;
  std::vector<Path> changes;
  // Keeps the layers of `image` on disk. A backend may keep a copy for its warm resources.
  std::shared_ptr<const void> image_hold;
  ResourceLimits limits;
  guest::GuestConfig settings;  // The settings that the guest will be sent, except for sessions.
  Runtime runtime;              // Each backend reads its own keys here, such as `preload` or `dax`.
  // Both outlive the sandbox.
  EgressProxy* egress = nullptr;
  IncidentLog* incidents = nullptr;
  // Decides whether a container may allocate that much with fallocate(2). It may wait.
  std::function<bool(Sandbox&, Bytes)> may_allocate;
  // Answers kLinkPipesIoctl in a container.
  std::function<LinkPipes()> open_link;
  PythonLibrary python_library;     // For a pool's interpreter.
  bool unconfined_network = false;  // Use the host's network, which bypasses `egress`.
  // A sandbox of the same backend whose network and processes this sandbox joins.
  Sandbox* neighbour = nullptr;
  // The result of the neighbour's Capture, if it has `can_capture`. The sandbox joins that copy.
  std::shared_ptr<const void> captured_neighbour;
  VmBootFiles boot_files;  // Empty unless the backend registered a BootSourceKind.
  // The result of Sandbox::Capture on a sandbox with the same plan. The new sandbox resumes from
  // that state, so its guest is already set up.
  std::shared_ptr<const void> captured;
};

// Identifies a layer in caches of warm resources. It includes the inode number, because a damaged
// layer is replaced under the same path.
inline std::string ReuseKeyOf(const Path& layer) {
  struct stat status{};
  Check(stat(layer.c_str(), &status), "examine", layer.native());
  return layer.native() + '\0' + std::to_string(status.st_ino) + '\0';
}

// A sandbox's writable layer, as an overlayfs upper folder on the host.
struct OverlayUpperFolder {
  Path folder;
  uint32_t first_id = 0;  // The id that the sandbox's root user has outside the sandbox.
  std::string_view opaque_mark;
};

// A writable layer as listed by the guest, which is untrusted, and the content of its files.
struct OverlayUpperListing {
  struct Item {
    guest::OverlayUpperEntry entry;
    uint64_t offset = 0;  // In `content`, which omits holes. Hard links share an offset.
  };

  std::vector<Item> items;
  Path content;
};

using WritableLayer = std::variant<OverlayUpperFolder, OverlayUpperListing>;

class Screen {
 public:
  virtual ~Screen() = default;

  virtual Screenshot TakeScreenshot() = 0;
  virtual void SendKeys(const KeysRequest& request) = 0;
  virtual void SendMouseInput(const MouseRequest& request) = 0;
};

enum class OomKillCause : uint8_t { kNo, kOwnLimit, kHost };

// Destroying a sandbox kills its processes and frees all its resources on the host.
class Sandbox {
 public:
  virtual ~Sandbox() = default;

  // A sandbox without a guest can only be watched and controlled through its screen.
  [[nodiscard]] virtual bool has_guest() const { return true; }
  virtual guest::GuestChannel& guest() = 0;
  [[nodiscard]] virtual std::vector<Capability> warnings() const = 0;

  // Makes the files of `neighbour` visible in this sandbox, except for the `hidden` paths.
  // `neighbour` must be the plan's and be frozen, and nothing may have run in this sandbox yet.
  // Returns the folders of which this sandbox has to keep its own copy, to hide those paths.
  virtual std::set<std::string> ShareFiles(Sandbox& neighbour,
                                           const std::set<std::string>& hidden) = 0;
  virtual void WatchDecoy(const std::string& path) = 0;
  // Call this after the plan's `egress` has changed.
  virtual void ApplyEgressChange() {}
  virtual Screen* screen() { return nullptr; }
  // Records the incidents that have to be polled for.
  virtual void CollectIncidents() = 0;

  // These may throw guest::GuestChannelBroken.
  virtual void Freeze() = 0;
  virtual void Thaw() = 0;

  virtual Bytes MemoryUsed() = 0;
  virtual Bytes MemoryToRelease() = 0;
  // Returns as much of a frozen sandbox's memory to the host as possible.
  virtual void ReleaseMemory() = 0;
  // Whether and why the OOM killer has killed a process of this sandbox since the last call. Call
  // CollectIncidents first.
  virtual OomKillCause TakeOomKillCause() = 0;

  // Both need a frozen sandbox. Capture saves the memory too, and requires `can_capture`.
  virtual WritableLayer ReadWritableLayer() = 0;
  virtual std::shared_ptr<const void> Capture() { return nullptr; }
  [[nodiscard]] virtual bool can_capture() const { return false; }
  // The usage that counts against the disk limit. May stop counting once it exceeds `stop_above`.
  virtual Bytes DiskUsed(Bytes stop_above) = 0;
  // Whether the sandbox may hold deleted files that DiskUsed cannot count. Killing it frees them.
  virtual bool MayHoldUnmeasuredFiles() { return false; }
  [[nodiscard]] virtual bool writes_to_memory() const { return false; }

  // Unlike the destructor, this does not wait for the processes to exit.
  virtual void Kill() = 0;
  // Call this after the guest's channel broke. Kills the sandbox and decides, from evidence outside
  // the sandbox, whether it crashed by itself (kCrashed) or for an outside cause (kLost).
  virtual Error DiagnoseFailure(const std::string& symptom) = 0;

  // Connects to a TCP port of the sandbox as another host would, so a server that listens only on
  // loopback refuses. Only a container accepts such connections.
  virtual std::optional<Stream> ConnectTo(uint16_t /*port*/) { return std::nullopt; }
  // Mounts the request's `source`, a folder of `owner`, on its `target` in this sandbox.
  virtual void MountFolderOf(Sandbox& /*owner*/, const MountRequest& /*request*/) {
    throw Error(Code::kUnsupported, "only containers can share a folder");
  }
  // Needs a frozen sandbox. A later call must list the driver's files again.
  virtual void MountGpuFiles(const GpuFiles& /*files*/) {
    throw Error(Code::kUnsupported, "only containers can have GPUs");
  }
  // Sets what gethostname(2) returns. Returns false if this kind of sandbox has a fixed host name.
  virtual bool SetHostName(const std::string& /*name*/) { return false; }
};

class Backend {
 public:
  virtual ~Backend() = default;

  // The sandbox is ready once its guest has answered guest::kSetUp.
  virtual std::unique_ptr<Sandbox> Start(SandboxPlan plan) = 0;
  // The host features that this backend needs besides ContainerHost's. The node does not offer the
  // backend while any of them is missing.
  [[nodiscard]] virtual std::vector<Capability> Capabilities() const { return {}; }
  // How many file descriptors the backend holds, beyond four for each started sandbox.
  [[nodiscard]] virtual size_t CountExtraDescriptors() const { return 0; }
  // Frees the warm resources (such as spare containers and pools) that no sandbox is using.
  virtual void ReleaseWarmResources() {}
  // Deletes the backend's cached files that no sandbox is using.
  virtual void PurgeDiskCache() {}
};

}  // namespace dsec::backend
