// What a node or a gateway reports about itself, as `dsec doctor` and health checks show it.

#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "sdk/api/runtime.h"

namespace dsec {

enum class FeatureSupportLevel : uint8_t { kFull, kPartial, kMissing };
constexpr auto Names(FeatureSupportLevel /*unused*/) {
  return std::array{"ok", "partial", "missing"};
}

// One resource limit, isolation mechanism or feature, and how well this host supports it.
struct Capability {
  std::string name;
  FeatureSupportLevel support = FeatureSupportLevel::kFull;
  std::string detail;

  static void Fields(auto& self, auto&& field) {
    field("name", self.name);
    field("status", self.support);
    field("detail", self.detail);
  }
};

// A gateway describes all its nodes as one.
struct NodeInfo {
  std::string id;
  std::string name;
  std::string version;
  int pid = 0;
  int cores = 0;
  int sandboxes = 0;
  std::vector<BackendKind> backends;
  std::vector<Capability> capabilities;
  bool gateway = false;
  int gpus = 0;

  static void Fields(auto& self, auto&& field) {
    field("id", self.id);
    field("name", self.name);
    field("version", self.version);
    field("pid", self.pid);
    field("cores", self.cores);
    field("sandboxes", self.sandboxes);
    field("backends", self.backends);
    field("capabilities", self.capabilities);
    field("gateway", self.gateway);
    field("gpus", self.gpus);
  }
};

struct Health {
  int nodes = 0;  // The number of nodes that accept new sandboxes. A node counts itself.

  static void Fields(auto& self, auto&& field) { field("nodes", self.nodes); }
};

}  // namespace dsec
