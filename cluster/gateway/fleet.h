// The nodes behind a gateway: which of them live, what they hold, and how they are reached.
//
// A node that stays silent for the timeout is lost. Requests for its sandboxes then fail, and their
// owners start anew elsewhere. Should it come back, it must stop those sandboxes before it counts
// again, so nobody ever has two.

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <unordered_set>
#include <vector>

#include "base/notify.h"
#include "cluster/protocol.h"
#include "sdk/transport.h"

namespace dsec {

inline constexpr Duration kDefaultNodeTimeout = 30s;

struct Member {
  explicit Member(Heartbeat first);

  [[nodiscard]] const std::string& id() const { return said.node.id; }
  [[nodiscard]] NodeState state() const;
  // Sandboxes per core, counting those that are on their way.
  [[nodiscard]] double Load() const;
  [[nodiscard]] NodeStatus Status() const;

  Heartbeat said;
  Transport link;
  uint64_t seed;  // Of its id.
  int64_t sandboxes = 0;
  int64_t placing = 0;
  std::unordered_set<uint64_t> layers;  // SlotOf each that it has, or has been sent for.
  int64_t heartbeats = 0;
  int missed = 0;           // Heartbeats in a row.
  bool is_doubted = false;  // It could not be reached.
  bool must_drain = false;
  bool must_evict = false;
  bool is_lost = false;
};

// What a first gateway tells the others of a node.
struct SeenNode {
  Heartbeat heartbeat;
  NodeState state = NodeState::kReady;

  static void Fields(auto& self, auto&& field) {
    field("heartbeat", self.heartbeat);
    field("state", self.state);
  }
};

// What a first gateway remembers of nodes across a restart.
struct FleetMemory {
  std::set<std::string> members;
  std::set<std::string> lost;
  std::function<void(const std::string& id, bool lost)> record;
};

class Fleet {
 public:
  using Members = std::map<std::string, std::shared_ptr<Member>>;

  Fleet(Duration node_timeout, FleetMemory memory, Notify notify);

  // From the node itself. Throws if it cannot be reached where it says.
  Orders Hear(Heartbeat heartbeat);
  // From the first gateway: all the nodes that it has.
  void Mirror(std::vector<SeenNode> nodes);
  // Call once in each kHeartbeatInterval. Only time in which we ran counts against a node.
  void Tick();

  // After a start, until the nodes have had their chance to report.
  void AwaitReports();
  // Null if there is none such. It waits for one that is still expected.
  std::shared_ptr<Member> Find(const std::string& id);
  // Empty if the node is lost, now or while it is awaited. Unless `is_repeatable`, a request that
  // may have arrived is not sent again, and throws.
  std::optional<HttpResponse> Ask(Member& node, HttpRequest& request, bool is_repeatable);

  // Counts sandboxes that are on their way, or, with -1, no longer does.
  void Reserve(const ProjectName& project, const Footprint& footprint, int64_t times);
  // With the projects beneath it.
  [[nodiscard]] Footprint UsedBy(const ProjectName& project) const;
  [[nodiscard]] const std::map<std::string, Footprint>& used() const { return used_; }

  [[nodiscard]] const Members& members() const { return members_; }
  [[nodiscard]] int64_t losses() const { return losses_; }

 private:
  std::shared_ptr<Member> Enrol(std::shared_ptr<Member> node);
  void Update(Member& node, Heartbeat heartbeat);
  void TakeLoad(Member& node, NodeLoad load);
  void Lose(Member& node, std::string_view cause);
  void Remove(Member& node);
  void MarkLost(const std::string& id);

  Duration node_timeout_;
  FleetMemory memory_;  // Its `members` are those that are still expected.
  Notify notify_;
  Members members_;
  std::map<std::string, Footprint> used_;
  int64_t ticks_ = 0;
  int64_t losses_ = 0;
  Condition changed_;
};

}  // namespace dsec
