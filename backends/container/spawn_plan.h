// What the node and its spawner say to each other, in packets.
//
// The node sends SpawnerSettings, perhaps with the pidfd of a container whose network the
// spawner is to join, and gets a SpawnReply with a user namespace that has the sandboxes' id map.
// Each SpawnPlan after that gets a SpawnReply with a pidfd.

#pragma once

#include <cstdint>
#include <optional>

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

struct SpawnerSettings {
  std::string syscall_filter;
  IdSpace ids;

  static void Fields(auto& self, auto&& field) {
    field("syscall_filter", self.syscall_filter);
    field("ids", self.ids);
  }
};

// Travels with the guest's channel, the root's mount, a socket for the handover, and then the
// cgroup's entrances. The container hands over the listener of its syscall filter and, if it has a
// network of its own, the socket of its name server.
struct SpawnPlan {
  static constexpr size_t kChannel = 0;
  static constexpr size_t kRoot = 1;
  static constexpr size_t kHandover = 2;
  static constexpr size_t kFirstEntrance = 3;

  bool unified_cgroup = false;
  bool own_network = true;  // Otherwise it has the spawner's.
  Bytes largest_file;
  std::optional<int> most_processes;  // For each user, where no cgroup limits them.

  static void Fields(auto& self, auto&& field) {
    field("unified_cgroup", self.unified_cgroup);
    field("own_network", self.own_network);
    field("largest_file", self.largest_file);
    field("most_processes", self.most_processes);
  }
};

struct SpawnReply {
  std::optional<Error> error;
  int pid = 0;

  static void Fields(auto& self, auto&& field) {
    field("error", self.error);
    field("pid", self.pid);
  }
};

}  // namespace dsec::backend
