#pragma once

#include <cstdint>
#include <functional>

#include "sdk/home.h"
#include "sdk/node_info.h"

namespace dsec {

enum class Tenure : uint8_t {
  kUntilStopped,
  kWhileNeeded,  // It leaves soon after its last sandbox and its last client.
};

// Runs the node of `home`, on a fiber, until it is stopped, cancelled or no longer needed.
// Sandboxes write beneath $DSEC_SCRATCH, or else in the home. Throws kConflict if a node runs.
void ServeNode(const Home& home, Tenure tenure, const std::function<void(const NodeInfo&)>& ready);

}  // namespace dsec
