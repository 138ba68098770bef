// What exists once in a cluster: projects, tokens, the store and the roll of nodes. The first
// gateway keeps them, and any other asks that one.

#pragma once

#include <memory>

#include "cluster/gateway/backlog.h"
#include "cluster/gateway/depot.h"
#include "cluster/gateway/fleet.h"
#include "sdk/serve.h"

namespace dsec {

class Authority {
 public:
  virtual ~Authority() = default;

  // Keeps the directory and the fleet up to date, until it is cancelled or throws.
  virtual void Keep() = 0;
  // As Depot::Clear.
  virtual std::shared_ptr<const ClearedImage> Clear(const ProjectName& project,
                                                    const std::string& image,
                                                    const std::vector<Digest>& layers) = 0;
  // For the routes that only the first gateway can answer. `bearer` has the role for it.
  virtual HttpResponse Answer(Routing& call, const Bearer& bearer) = 0;

  virtual Fleet& fleet() = 0;
  // The same for all of a cluster's gateways, and across their restarts.
  [[nodiscard]] virtual const std::string& cluster() const = 0;

  Directory directory;
  Backlog backlog;
};

struct FirstPlan {
  Home home;    // For its store.
  Path folder;  // For its database.
  Digest admin;
  Digest nodes;  // A token with the role 'node', if any, that is not stored either.
  Duration node_timeout = kDefaultNodeTimeout;
  RootHolds holds = RootHolds::kApart;
};

// Throws kConflict if another gateway has that folder.
std::unique_ptr<Authority> MakeFirst(const FirstPlan& plan, const Notify& notify);
// Returns once it has heard from the first.
std::unique_ptr<Authority> MakeFollower(const ClientOptions& first, const Notify& notify);

// Between the two.

struct ViewRequest {
  std::string edition;  // Of the roster that the follower has.
  bool is_full = false;

  static void Fields(auto& self, auto&& field) {
    field("edition", self.edition);
    field("is_full", self.is_full);
  }
};

struct ClusterView {
  std::string cluster;
  Duration node_timeout{};
  std::optional<Roster> roster;  // If it has changed.
  std::vector<SeenNode> nodes;

  static void Fields(auto& self, auto&& field) {
    field("cluster", self.cluster);
    field("node_timeout", self.node_timeout);
    field("roster", self.roster);
    field("nodes", self.nodes);
  }
};

struct ClearRequest {
  ProjectName project;
  std::string image;
  std::vector<Digest> layers;

  static void Fields(auto& self, auto&& field) {
    field("project", self.project);
    field("image", self.image);
    field("layers", self.layers);
  }
};

namespace api {

inline constexpr Route<ViewRequest, ClusterView> kView{"POST", "/v1/cluster/view"};
inline constexpr Route<ClearRequest, StoredImage> kClear{"POST", "/v1/cluster/clear"};

}  // namespace api
}  // namespace dsec
