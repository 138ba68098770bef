// What Kubernetes says about a node's pod, reduced to what KubernetesProvider acts on.

#pragma once

#include <string>

#include "base/codec/json.h"

namespace dsec::cluster {

struct PodStatus {
  enum class Stage : uint8_t {
    kUnscheduled,
    kStarting,     // It has a machine, which is pulling its image or preparing its volumes.
    kPullFailing,  // The machine keeps retrying, and may still succeed.
    kUnstartable,  // Retries cannot help, as for an image with an invalid name.
    kRunning,
    kTerminating,   // It has been deleted or evicted, and its grace period is running.
    kUnresponsive,  // Its grace period is over, but its machine has not confirmed the end.
    kSucceeded,
    kFailed,
  };

  Stage stage = Stage::kUnscheduled;
  // In Kubernetes's words, why the pod waits or has ended. It may be empty.
  std::string reason;
  // How long it has waited for a machine or, once it has one, for its container to start.
  Duration waited{};

  // `now` is the API server's time, in seconds since 1970.
  static PodStatus Of(const Json& pod, double now);
};

}  // namespace dsec::cluster
