// The internal messages and headers that gateways and nodes exchange, beyond the public API.

#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sdk/api/routes.h"

namespace dsec::cluster {

inline constexpr Duration kHeartbeatInterval = 1s;

// The resources that one node's sandboxes take, and that their groups have reserved, by project.
struct NodeLoad {
  int64_t version = 0;  // Grows with each change, so that a late message cannot undo a newer one.
  std::map<std::string, Footprint> projects;

  [[nodiscard]] int64_t sandboxes() const {
    int64_t count = 0;
    for (const auto& [project, footprint] : projects) count += footprint.sandboxes;
    return count;
  }

  static void Fields(auto& self, auto&& field) {
    field("version", self.version);
    field("projects", self.projects);
  }
};

// An id becomes part of a URL, so a malformed id must not be passed on.
inline bool IsWellFormed(const SandboxId& id) {
  return id.text.find_first_not_of("0123456789abcdef-") == std::string::npos;
}

// The error is the same whether the sandbox never existed, has ended, or is another project's.
inline Error NoSuchSandbox(const SandboxId& id) {
  return {Code::kLost, "there is no sandbox " + id.text.substr(0, 64),
          "it was stopped, it was idle for too long, or its node has restarted or was lost"};
}

// The size of each place that `request` reserves for its group. `defaults` is the image's runtime.
inline std::vector<Footprint> SizesToReserve(const CreateRequest& request,
                                             const Runtime& defaults) {
  if (request.reserve.size() > kMostForks) {
    throw Error(Code::kTooLarge,
                "reserve lists at most " + std::to_string(kMostForks) + " sandboxes");
  }
  std::vector<Footprint> sizes;
  for (const Runtime& runtime : request.reserve) {
    const ResourceLimits limits = ResourceLimits::Of(defaults.With(runtime));
    sizes.push_back(Footprint::Of(limits.cpus, limits.memory));
  }
  return sizes;
}

struct GpuNeed {
  int count = 0;
  GpuMode mode = GpuMode::kShared;

  // Makes these GPUs enough for a sandbox with `runtime` too, which would use the same ones.
  void Include(const Runtime& runtime) {
    if (runtime.gpus.value_or(0) <= 0) return;
    count = std::max(count, runtime.gpus.value_or(0));
    if (runtime.gpu_mode != GpuMode::kShared) mode = GpuMode::kExclusive;
  }

  // For the new sandbox and the later members of its group. `defaults` is the image's runtime.
  static GpuNeed Of(const CreateRequest& request, const Runtime& defaults) {
    GpuNeed need;
    need.Include(defaults.With(request.runtime));
    for (const Runtime& runtime : request.reserve) need.Include(defaults.With(runtime));
    return need;
  }
};

// How a gateway reaches a node.
struct NodeContact {
  std::string url;
  std::string certificate;  // The node's own certificate, if the URL is https.
  std::string secret;       // A token that the node generated for gateways to use.

  static void Fields(auto& self, auto&& field) {
    field("url", self.url);
    field("certificate", self.certificate);
    field("secret", self.secret);
  }
};

// A node's periodic report. It has everything that a gateway needs to know about the node, so a
// restarted gateway recovers from heartbeats alone.
struct Heartbeat {
  NodeInfo node;
  NodeContact contact;
  std::string allocation;  // The Slurm job or the pod that runs the node, if any.
  bool runs_code = false;
  bool draining = false;
  bool leaving = false;
  NodeLoad load;
  // ShortHashOf() for each layer on the node. Sent only when the gateway asks for it.
  std::optional<std::vector<uint64_t>> layers;

  static void Fields(auto& self, auto&& field) {
    field("node", self.node);
    field("contact", self.contact);
    field("allocation", self.allocation);
    field("runs_code", self.runs_code);
    field("draining", self.draining);
    field("leaving", self.leaving);
    field("load", self.load);
    field("layers", self.layers);
  }
};

struct HeartbeatReply {
  bool drain = false;
  // The node must stop its sandboxes, since their owners were or will be told that they are lost.
  bool evict = false;
  bool list_layers = false;
  std::string annex;  // The cluster's folder in the gateway's shared store. Empty without one.

  static void Fields(auto& self, auto&& field) {
    field("drain", self.drain);
    field("evict", self.evict);
    field("list_layers", self.list_layers);
    field("annex", self.annex);
  }
};

}  // namespace dsec::cluster

namespace dsec::api {

inline constexpr Route<cluster::Heartbeat, cluster::HeartbeatReply> kHeartbeat{
    "POST", "/v1/cluster/heartbeat", kRootNode};

// Sent to a node: the request's project, and the digest that its image name resolves to.
inline constexpr std::string_view kProjectHeader = "dsec-project";
inline constexpr std::string_view kImageHeader = "dsec-image";
// Sent to a node with kSnapshot: the key under which to grant the layers in the annex.
inline constexpr std::string_view kProjectKeyHeader = "dsec-project-key";
// Sent to a node: do not run the operation. Return its cached response, or else kNotSeen.
inline constexpr std::string_view kRepeatOnlyHeader = "dsec-repeat-only";
inline constexpr int kNotSeen = 412;
// Sent to a node with kTunnel: the client has no token, so the sandbox must have public ports.
inline constexpr std::string_view kAnonymousHeader = "dsec-anonymous";
// Sent by a node: its NodeLoad, after a request that changed the load.
inline constexpr std::string_view kLoadHeader = "dsec-load";

}  // namespace dsec::api
