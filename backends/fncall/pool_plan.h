// A pool's processes, and what the node says to them by the rules of container/spawn_plan.h.
//
//   pool               has the user namespace, and clones the next three into one PID namespace
//   ├─ reaper          is its PID 1
//   ├─ interpreter     is a warm Python on a read-only copy of the image (interpreter.py)
//   └─ slot…           has a cgroup, a network and a syscall filter, for one call after another
//      └─ call         has PID, mount and IPC namespaces and a root of its own, and is a guest
//
// Calls lie beneath the interpreter's PID namespace since a process can enter no other.

#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "backends/container/spawn_plan.h"
#include "backends/guest/protocol.h"

namespace dsec::backend {

enum class Member : uint8_t { kReaper, kInterpreter, kSlot };
constexpr auto Names(Member /*unused*/) { return std::array{"reaper", "interpreter", "slot"}; }

// To the pool. But for the reaper's, it travels with a socket for the new member, the descriptors
// named below, and the doors of its cgroup. Such a member is ready with the listener of its filter.
struct MemberPlan {
  static constexpr size_t kSocket = 0;
  // The interpreter's. Its socket then takes the guests' requests.
  static constexpr size_t kRoot = 1;
  static constexpr size_t kScript = 2;
  // A slot's: the other end of that socket. It is ready with its name server's socket too.
  static constexpr size_t kInterpreter = 1;

  Member member = Member::kReaper;
  std::string syscall_filter;
  Pass pass = 0;
  ProcessLimits limits;
  guest::Settings settings;
  std::vector<std::string> preload;
  guest::PythonTraits python;

  [[nodiscard]] size_t first_door() const { return member == Member::kSlot ? 2 : 3; }

  static void Fields(auto& self, auto&& field) {
    field("member", self.member);
    field("syscall_filter", self.syscall_filter);
    field("pass", self.pass);
    field("limits", self.limits);
    field("settings", self.settings);
    field("preload", self.preload);
    field("python", self.python);
  }
};

// To a slot, with the guest's channel and the root's mount, as in SpawnPlan. The slot answers
// kConflict if a socket of an earlier call still lives.
struct CallPlan {
  bool may_use_interpreter = false;

  static void Fields(auto& self, auto&& field) {
    field("may_use_interpreter", self.may_use_interpreter);
  }
};

}  // namespace dsec::backend
