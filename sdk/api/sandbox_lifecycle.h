// The requests and replies that create, list, pause, snapshot, pack and fork sandboxes, shared by
// clients, the node and the gateway.

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/codec/digest.h"
#include "base/codec/fields.h"
#include "sdk/api/change_tags.h"
#include "sdk/api/cluster.h"
#include "sdk/api/node_info.h"
#include "sdk/api/runtime.h"
#include "sdk/api/services.h"

namespace dsec {

inline std::string NodeOf(const SandboxId& id) { return id.text.substr(0, id.text.find('-')); }
// An idempotency key that the client chooses. A request that repeats an id runs nothing, and gets
// the result of the first request.
using OperationId = Id<struct OperationTag>;
// The name under which layers are kept in the store: words joined by '/'. Releasing "a" also
// releases "a/b".
using Holder = Id<struct HolderTag>;

using Labels = std::map<std::string, std::string>;

// Selects paths by glob (base/os/glob.h), relative to the working directory.
struct PathFilter {
  std::vector<std::string> keep;  // Everything, if empty.
  std::vector<std::string> exclude;

  [[nodiscard]] bool empty() const { return keep.empty() && exclude.empty(); }

  static void Fields(auto& self, auto&& field) {
    field("keep", self.keep);
    field("exclude", self.exclude);
  }
};

// A sandbox's state on top of its image. It is enough to start a copy of the sandbox, but without
// its running processes.
struct Snapshot {
  std::vector<Digest> baseline;                 // Layers that count as part of the image.
  std::vector<Digest> changes;                  // Layers that count as the sandbox's own changes.
  std::map<std::string, std::string> sessions;  // Each shell's state, in base64.
  ChangeTags tags;

  [[nodiscard]] std::vector<Digest> layers() const {
    std::vector<Digest> all = baseline;
    all.insert(all.end(), changes.begin(), changes.end());
    return all;
  }

  static void Fields(auto& self, auto&& field) {
    field("baseline", self.baseline);
    field("changes", self.changes);
    field("sessions", self.sessions);
    field("tags", self.tags);
  }
};

// Makes a new sandbox share the network, the processes and the live files of the running sandbox
// `with`. The new sandbox keeps its own `hidden` paths. It should start from a snapshot of `with`.
struct Sharing {
  SandboxId with;
  std::vector<std::string> hidden;  // Relative to the working directory.

  static void Fields(auto& self, auto&& field) {
    field("with", self.with);
    field("hidden", self.hidden);
  }
};

// Linked sandboxes reach each other through this port of their own loopback addresses.
inline constexpr uint16_t kLinkPort = 31416;
// In a linked container, ioctl(READ_FD, kLinkPipesIoctl, WRITE_FD) replaces both file descriptors
// with pipes that lead straight to a process in the other container, which makes the same call.
// It fails with EAGAIN while several earlier calls are unanswered, and with ENOTTY without a link.
inline constexpr uint32_t kLinkPipesIoctl = 0xD5EC;

// Where a sandbox has CreateRequest::python_library.
inline constexpr const char* kPythonLibraryFile = "/dev/shm/dsec-python/library.zip";
inline constexpr Bytes kLargestPythonLibrary = MiB(1);

// Ends a sandbox after a fixed time, whether or not it is idle. The time starts again whenever the
// lifetime is set and whenever the sandbox resumes. A paused sandbox does not expire.
struct Lifetime {
  Duration limit{};
  bool pauses = false;  // Pause the sandbox instead of stopping it.

  static void Fields(auto& self, auto&& field) {
    field("limit", self.limit);
    field("pauses", self.pauses);
  }
};

struct CreateRequest {
  std::string image;  // "name", "name:version" or a digest.
  Runtime runtime;
  Snapshot from;
  PathFilter filter;          // Which of `from.changes` to take.
  std::vector<Digest> above;  // Layers to stack on top of those changes.
  std::optional<Sharing> share;
  // Opening one of these files is an incident. A missing file is created, and does not count as a
  // change.
  std::vector<std::string> decoys;
  bool relay = false;  // See relay.h.
  Labels labels;
  // Makes this sandbox the first of a group, and reserves a place in the quota and on the node for
  // each of these later members. Pausing, resuming or stopping the first does the same to them all.
  std::vector<Runtime> reserve;
  // Any sandbox of a group. The new sandbox joins that group, in one of its reserved places.
  std::optional<SandboxId> group;
  // Links the new sandbox to the one that `group` names. Each connection that one of them makes to
  // kLinkPort is joined to one that the other makes. Their time limits count them as one sandbox.
  bool link = false;
  std::optional<NetworkMembership> private_network;
  std::optional<Lifetime> lifetime;
  bool public_ports = false;  // Lets HTTP requests reach the sandbox's ports without a port token.
  // The sandbox starts with only the GPUs' driver, and gets its GPUs from the route kAcquireGpus.
  bool defer_gpus = false;
  // If no backend is named, the container may come from a pool of FnCall's, which is faster for
  // short work. Its Python commands are then forked, provided that PYTHONHASHSEED is a number.
  bool may_use_pool = false;
  bool fixes_hash_seed = false;  // Makes 0 the default of PYTHONHASHSEED, as it is on FnCall.
  // A zip file of Python modules. A pool's Python has imported those that its file "preload" lists.
  std::string python_library;

  // The layers on top of the image's own.
  [[nodiscard]] std::vector<Digest> layers() const {
    std::vector<Digest> all = from.layers();
    all.insert(all.end(), above.begin(), above.end());
    return all;
  }

  static void Fields(auto& self, auto&& field) {
    field("image", self.image);
    field("runtime", self.runtime);
    field("from", self.from);
    field("filter", self.filter);
    field("above", self.above);
    field("share", self.share);
    field("decoys", self.decoys);
    field("relay", self.relay);
    field("labels", self.labels);
    field("reserve", self.reserve);
    field("group", self.group);
    field("link", self.link);
    field("private_network", self.private_network);
    field("lifetime", self.lifetime);
    field("public_ports", self.public_ports);
    field("defer_gpus", self.defer_gpus);
    field("may_use_pool", self.may_use_pool);
    field("fixes_hash_seed", self.fixes_hash_seed);
    field("python_library", Base64Field{self.python_library});
  }
};

enum class SandboxState : uint8_t { kRunning, kPaused, kCrashed, kLost };
constexpr auto Names(SandboxState /*unused*/) {
  return std::array{"running", "paused", "crashed", "lost"};
}

struct SandboxInfo {
  SandboxId id;
  std::string node;
  ProjectName project;
  std::string image;  // As the request named it.
  Digest digest;
  BackendKind backend = BackendKind::kContainer;
  SandboxState state = SandboxState::kRunning;
  double created = 0;  // Seconds since 1970.
  double cpus = 0;     // The CPU limit. `memory` is the memory limit.
  Bytes memory;
  Duration idle_timeout{};
  Network network;
  Labels labels;
  std::vector<Capability> warnings;  // Limits and isolation that this host cannot fully enforce.
  // If the sandbox shares another's files: the folders of which it has its own copy instead.
  std::vector<std::string> private_folders;
  Bytes disk;
  std::string user;
  std::string workdir;
  std::optional<Lifetime> lifetime;
  std::optional<double> expires;  // When the lifetime ends, in seconds since 1970.
  bool public_ports = false;
  int gpus = 0;

  static void Fields(auto& self, auto&& field) {
    field("id", self.id);
    field("node", self.node);
    field("project", self.project);
    field("image", self.image);
    field("digest", self.digest);
    field("backend", self.backend);
    field("state", self.state);
    field("created", self.created);
    field("cpus", self.cpus);
    field("memory", self.memory);
    field("idle_timeout", self.idle_timeout);
    field("network", self.network);
    field("labels", self.labels);
    field("warnings", self.warnings);
    field("private_folders", self.private_folders);
    field("disk", self.disk);
    field("user", self.user);
    field("workdir", self.workdir);
    field("lifetime", self.lifetime);
    field("expires", self.expires);
    field("public_ports", self.public_ports);
    field("gpus", self.gpus);
  }
};

struct FindRequest {
  Labels labels;  // A sandbox must have all of them.

  static void Fields(auto& self, auto&& field) { field("labels", self.labels); }
};

struct SandboxList {
  std::vector<SandboxInfo> sandboxes;

  static void Fields(auto& self, auto&& field) { field("sandboxes", self.sandboxes); }
};

// How much memory the pause freed, and how much the sandbox still uses.
struct Paused {
  Bytes released;
  Bytes held;

  static void Fields(auto& self, auto&& field) {
    field("released", self.released);
    field("held", self.held);
  }
};

enum class SnapshotKind : uint8_t {
  // The changes since the last checkpoint, as one more layer, and the shells' state. No checkpoint
  // is taken while a background process is running, since a layer cannot restore a process.
  kCheckpoint,
  // All changes, as one layer.
  kChanges,
  // Like kChanges, but from now on these changes count as part of the image.
  kBaseline,
  // The files and folders at `paths`, changed or not, as one layer that can go on another image.
  kFiles,
};
constexpr auto Names(SnapshotKind /*unused*/) {
  return std::array{"checkpoint", "changes", "baseline", "files"};
}

struct SnapshotRequest {
  SnapshotKind kind = SnapshotKind::kChanges;
  Holder holder;      // Holds every layer that this request makes.
  PathFilter filter;  // For kChanges. Its `exclude` also applies to kFiles.
  // For kChanges: the paths that must be saved. If a layer cannot hold a required path, the request
  // fails. Any other such path is left out. By default, the paths that `filter` selects are
  // required.
  PathFilter required;
  std::vector<std::string> paths;  // For kFiles. They are relative to the working directory.
  std::string root;  // For kFiles. If it is set, each path is read from beneath this folder.

  static void Fields(auto& self, auto&& field) {
    field("kind", self.kind);
    field("holder", self.holder);
    field("filter", self.filter);
    field("required", self.required);
    field("paths", self.paths);
    field("root", self.root);
  }
};

struct SnapshotReply {
  std::optional<Snapshot> snapshot;  // Empty if a checkpoint could not be taken.

  static void Fields(auto& self, auto&& field) { field("snapshot", self.snapshot); }
};

struct ReleaseRequest {
  Holder holder;

  static void Fields(auto& self, auto&& field) { field("holder", self.holder); }
};

// Shell history and temporary files are always left out.
struct PackRequest {
  std::string name;  // "name" or "name:version".
  std::vector<std::string> exclude;

  static void Fields(auto& self, auto&& field) {
    field("name", self.name);
    field("exclude", self.exclude);
  }
};

struct Packed {
  std::string name;
  Digest digest;
  Bytes size;  // Of the new layer.

  static void Fields(auto& self, auto&& field) {
    field("name", self.name);
    field("digest", self.digest);
    field("size", self.size);
  }
};

inline constexpr int kMostForks = 4096;

struct ForkRequest {
  int count = 1;

  static void Fields(auto& self, auto&& field) { field("count", self.count); }
};

enum class ChangeKind : uint8_t { kAdded, kModified, kDeleted };
constexpr auto Names(ChangeKind /*unused*/) { return std::array{"added", "modified", "deleted"}; }

struct Change {
  std::string path;
  ChangeKind kind = ChangeKind::kAdded;

  bool operator==(const Change&) const = default;

  static void Fields(auto& self, auto&& field) {
    field("path", self.path);
    field("change", self.kind);
  }
};

struct ChangeList {
  std::vector<Change> changes;

  static void Fields(auto& self, auto&& field) { field("changes", self.changes); }
};

}  // namespace dsec
