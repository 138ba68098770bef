#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "cluster/node/run_code/settings.h"
#include "sdk/home.h"
#include "sdk/node_info.h"
#include "sdk/state.h"
#include "sdk/token_listener.h"

namespace dsec {

enum class Tenure : uint8_t {
  kUntilStopped,
  kWhileNeeded,  // It leaves soon after its last sandbox and its last client.
};

struct ServingPlan {
  Home home;
  Tenure tenure = Tenure::kUntilStopped;
  std::optional<TokenListener> listener;  // Besides the home's socket. For kUntilStopped only.
  std::optional<run_code::Offer> run_code;
};

// `trial` is a sandbox such as /run_code uses, or null if that is not offered.
using NodeReady = std::function<void(const NodeInfo& node, const SandboxInfo* trial)>;

// Runs the node of `plan.home`, on a fiber, until it is stopped, cancelled or no longer needed.
// Sandboxes write beneath $DSEC_SCRATCH, or else in the home. Throws kConflict if a node runs.
void ServeNode(ServingPlan& plan, const NodeReady& ready);

}  // namespace dsec
