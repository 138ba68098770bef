// What the node says, in packets, to the processes that clone sandboxes for it.
//
// Each of those first sends a SpawnReply of its own, once it is ready. After that every request
// gets a SpawnReply with the pidfd of a clone, which is a child of the node.
//
// The spawner is one. It is first sent SpawnerSettings, perhaps with the pidfd of a container whose
// network it is to join, and is ready with a user namespace that has the sandboxes' id map.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backends/id_space.h"
#include "base/error.h"
#include "base/units.h"

namespace dsec::backend {

inline constexpr const char* kSandboxHostName = "sandbox";
// An address besides 127.0.0.1, without which the C library believes that IPv4 is absent.
inline constexpr const char* kNameServerAddress = "198.18.0.1";
// The spawner's socket, and an empty folder, in the node's current one, for it to mount on.
inline constexpr int kSpawnerSocket = 3;
inline constexpr const char* kSkeletonFolder = "skeleton";

// The sixth argument of a system call that has no use for one, by which a syscall filter knows our
// own set-up from a sandbox's attempt. It opens only calls that also need CAP_SYS_ADMIN, so a
// sandbox that learnt it would gain nothing but to fail unrecorded.
using Pass = uint64_t;

struct SpawnerSettings {
  std::string syscall_filter;
  IdSpace ids;
  bool shun_siblings = false;  // Its clones share a core's hardware threads only with each other.

  static void Fields(auto& self, auto&& field) {
    field("syscall_filter", self.syscall_filter);
    field("ids", self.ids);
    field("shun_siblings", self.shun_siblings);
  }
};

struct ProcessLimits {
  std::optional<Bytes> largest_file;
  std::optional<int> most_processes;  // For each user, where no cgroup limits them.

  static void Fields(auto& self, auto&& field) {
    field("largest_file", self.largest_file);
    field("most_processes", self.most_processes);
  }
};

// Travels with the guest's channel, the root's mount, a socket for the handover, and then the
// cgroup's entrances. The container hands over the listener of its syscall filter and, if it has a
// network of its own, the socket of its name server.
struct SpawnPlan {
  static constexpr size_t kChannel = 0;
  static constexpr size_t kRoot = 1;
  static constexpr size_t kHandover = 2;
  // A jail has three more before those.
  static constexpr size_t kInput = 3;
  static constexpr size_t kOutput = 4;
  static constexpr size_t kControl = 5;
  // Where its program finds the channel and the last of them.
  static constexpr int kChannelInJail = 3;
  static constexpr int kControlInJail = 4;

  bool is_pool = false;  // No container, but a pool (fncall/pool_plan.h), with a channel alone.
  bool unified_cgroup = false;
  bool own_network = true;  // Otherwise it has the spawner's.
  ProcessLimits limits;
  // If set, it is a jail: this program runs in place of a guest, with no capability, in nothing but
  // the root as it is given, and under one more filter.
  std::vector<std::string> argv;
  std::string extra_filter;

  [[nodiscard]] size_t first_entrance() const {
    return argv.empty() ? kHandover + 1 : kControl + 1;
  }

  static void Fields(auto& self, auto&& field) {
    field("argv", self.argv);
    field("extra_filter", self.extra_filter);
    field("is_pool", self.is_pool);
    field("unified_cgroup", self.unified_cgroup);
    field("own_network", self.own_network);
    field("limits", self.limits);
  }
};

struct SpawnReply {
  std::optional<Error> error;

  static void Fields(auto& self, auto&& field) { field("error", self.error); }
};

}  // namespace dsec::backend
