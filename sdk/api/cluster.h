// The records and routes that only a gateway serves: projects, tokens, quotas and nodes. The
// gateway, the CLI and the runner use them.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/codec/fields.h"
#include "sdk/api/route.h"
#include "sdk/api/runtime.h"

namespace dsec {

// Projects form a tree: "team" is a child of the root, and "team/evals" is a child of "team".
using ProjectName = Id<struct ProjectTag>;
inline constexpr const char* kRootProject = "root";

// Whether `project` is `outer`, or lies beneath it.
inline bool IsWithin(const ProjectName& project, const ProjectName& outer) {
  return outer.text == kRootProject || project == outer ||
         (project.text.starts_with(outer.text) && project.text[outer.text.size()] == '/');
}

// A number of sandboxes, the sums of their CPU and memory limits, and the GPUs that they use.
struct Footprint {
  int64_t sandboxes = 0;
  int64_t millicpus = 0;  // An integer, so that adding and subtracting cause no rounding errors.
  int64_t memory = 0;     // In bytes.
  int64_t gpus = 0;

  static Footprint Of(double cpus, Bytes memory, int gpus = 0) {
    constexpr auto kMostMemory = GiB(65536);  // So that no sum overflows.
    return {1, static_cast<int64_t>(cpus * 1000),
            static_cast<int64_t>(std::min(memory, kMostMemory).count), gpus};
  }

  Footprint& Add(const Footprint& other, int64_t times = 1) {
    sandboxes += times * other.sandboxes;
    millicpus += times * other.millicpus;
    memory += times * other.memory;
    gpus += times * other.gpus;
    return *this;
  }

  static void Fields(auto& self, auto&& field) {
    field("sandboxes", self.sandboxes);
    field("millicpus", self.millicpus);
    field("memory", self.memory);
    field("gpus", self.gpus);
  }
};

// Limits a project and its subprojects together. If a limit is unset, only the quotas of the parent
// projects apply.
struct Quota {
  std::optional<int64_t> sandboxes;
  std::optional<double> cpus;
  std::optional<Bytes> memory;
  std::optional<int64_t> gpus;

  [[nodiscard]] bool empty() const { return !sandboxes && !cpus && !memory && !gpus; }

  static void Fields(auto& self, auto&& field) {
    field("sandboxes", self.sandboxes);
    field("cpus", self.cpus);
    field("memory", self.memory);
    field("gpus", self.gpus);
  }
};

struct Project {
  ProjectName name;
  Quota quota;
  // The roles that its tokens may have. If a request lists none, the project gets the default
  // roles.
  std::vector<Role> roles;

  static void Fields(auto& self, auto&& field) {
    field("name", self.name);
    field("quota", self.quota);
    field("roles", self.roles);
  }
};

struct ProjectList {
  std::vector<Project> projects;

  static void Fields(auto& self, auto&& field) { field("projects", self.projects); }
};

// A project's name, or a token's id.
struct Named {
  std::string name;

  static void Fields(auto& self, auto&& field) { field("name", self.name); }
};

struct TokenRequest {
  ProjectName project;      // By default, the caller's project.
  std::vector<Role> roles;  // By default, whichever of view, run and publish the caller may grant.
  std::string note;

  static void Fields(auto& self, auto&& field) {
    field("project", self.project);
    field("roles", self.roles);
    field("note", self.note);
  }
};

struct TokenInfo {
  std::string id;
  ProjectName project;
  std::vector<Role> roles;
  std::string note;
  double created = 0;                // Seconds since 1970.
  std::optional<std::string> token;  // The secret. Only the reply that creates it has this.

  static void Fields(auto& self, auto&& field) {
    field("id", self.id);
    field("project", self.project);
    field("roles", self.roles);
    field("note", self.note);
    field("created", self.created);
    field("token", self.token);
  }
};

struct TokenList {
  std::vector<TokenInfo> tokens;

  static void Fields(auto& self, auto&& field) { field("tokens", self.tokens); }
};

enum class NodeState : uint8_t { kReady, kDraining, kSilent };
constexpr auto Names(NodeState /*unused*/) { return std::array{"ready", "draining", "silent"}; }

struct NodeStatus {
  std::string id;
  std::string name;
  NodeState state = NodeState::kReady;
  std::string allocation;  // The Slurm job or the pod that runs the node, if any.
  int cores = 0;
  std::vector<BackendKind> backends;
  int64_t sandboxes = 0;
  double load = 0;  // Sandboxes per core.
  int gpus = 0;

  static void Fields(auto& self, auto&& field) {
    field("id", self.id);
    field("name", self.name);
    field("state", self.state);
    field("allocation", self.allocation);
    field("cores", self.cores);
    field("backends", self.backends);
    field("sandboxes", self.sandboxes);
    field("load", self.load);
    field("gpus", self.gpus);
  }
};

struct ProjectStatus {
  ProjectName name;
  Footprint used;  // Includes its subprojects.
  Quota quota;     // The lowest limits among the project and its ancestors.

  static void Fields(auto& self, auto&& field) {
    field("name", self.name);
    field("used", self.used);
    field("quota", self.quota);
  }
};

struct ClusterStatus {
  std::vector<NodeStatus> nodes;
  std::vector<ProjectStatus> projects;  // The caller's project and its subprojects.

  static void Fields(auto& self, auto&& field) {
    field("nodes", self.nodes);
    field("projects", self.projects);
  }
};

struct DrainRequest {
  std::string node;  // An id or a name.
  bool now = false;  // Stop its sandboxes instead of waiting for them to end.

  static void Fields(auto& self, auto&& field) {
    field("node", self.node);
    field("now", self.now);
  }
};

// How many sandboxes a client would run at once if there were enough nodes. It expires after ten
// seconds.
struct Demand {
  std::string client;  // Any name. The next demand with the same name replaces this one.
  int64_t sandboxes = 0;

  static void Fields(auto& self, auto&& field) {
    field("client", self.client);
    field("sandboxes", self.sandboxes);
  }
};

// The gateway's reply to a Demand: the capacity that the cluster has now.
struct Supply {
  int cores = 0;
  double share = 1;                   // The fraction of the wanted nodes that have joined.
  std::vector<std::string> draining;  // Ids of the nodes that sandboxes should move away from.

  static void Fields(auto& self, auto&& field) {
    field("cores", self.cores);
    field("share", self.share);
    field("draining", self.draining);
  }
};

namespace api {

// clang-format off
inline constexpr Route<Nothing, ClusterStatus>   kCluster      {"GET",  "/v1/cluster", {Role::kView, Role::kRun, Role::kAdmin}};
inline constexpr Route<DrainRequest, NodeStatus> kDrain        {"POST", "/v1/cluster/drain", kRootAdmin};
inline constexpr Route<Demand, Supply>           kDemand       {"POST", "/v1/cluster/demand"};
inline constexpr Route<Nothing, ProjectList>     kProjects     {"GET",  "/v1/projects", {Role::kView, Role::kAdmin}};
inline constexpr Route<Project, Project>         kAddProject   {"POST", "/v1/projects", {Role::kAdmin}, Idempotency::kOnce};
inline constexpr Route<Project, Project>         kSetProject   {"PUT",  "/v1/projects", {Role::kAdmin}};
inline constexpr Route<Named, Nothing>           kRemoveProject{"POST", "/v1/projects/remove", {Role::kAdmin}, Idempotency::kOnce};
inline constexpr Route<Nothing, TokenList>       kTokens       {"GET",  "/v1/tokens", {Role::kAdmin}};
inline constexpr Route<TokenRequest, TokenInfo>  kAddToken     {"POST", "/v1/tokens", {Role::kAdmin}, Idempotency::kOnce};
inline constexpr Route<Named, Nothing>           kRevokeToken  {"POST", "/v1/tokens/revoke", {Role::kAdmin}, Idempotency::kOnce};
// clang-format on

// Visits every route above.
void ForEachGatewayRoute(const auto& visit) {
  VisitRoutes(visit, kCluster, kDrain, kDemand, kProjects, kAddProject, kSetProject, kRemoveProject,
              kTokens, kAddToken, kRevokeToken);
}

}  // namespace api
}  // namespace dsec
