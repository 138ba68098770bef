// Where this process's own cgroups are.

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string_view>

#include "base/file.h"

namespace dsec::backend {

enum class Controller : uint8_t { kMemory, kCpu, kPids, kFreezer };
constexpr auto Names(Controller /*unused*/) {
  return std::array{"memory", "cpu", "pids", "freezer"};
}

// One group: a folder for each controller. In version 2 they are all the same folder.
struct CgroupFolders {
  bool unified = false;
  std::map<Controller, Path> folders;
};

// From the text of /proc/self/cgroup and /proc/self/mountinfo. A host with both versions mounted
// counts as version 1 if that has any of our controllers.
CgroupFolders FindCgroups(std::string_view membership, std::string_view mounts);
CgroupFolders OwnCgroups();

}  // namespace dsec::backend
