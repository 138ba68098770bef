#include "cluster/kubernetes/pod_status.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "cluster/kubernetes/api_values.h"
#include "cluster/kubernetes/node_pod.h"

namespace dsec::cluster {
namespace {

// A termination message is the end of the container's output, whose last line says the most.
constexpr size_t kLongestPodMessage = 800;

// The item of the list at `pointer` whose member `key` is `value`, or null.
Json ItemWith(const Json& pod, const char* pointer, const char* key, const char* value) {
  const Json& list = ValueAt(pod, pointer);
  const auto found =
      std::ranges::find_if(list, [&](const Json& item) { return TextAt(item, key) == value; });
  return found == list.end() ? Json() : *found;
}

Json NodeContainerState(const Json& pod, const std::string& state) {
  return ValueAt(ItemWith(pod, "/status/containerStatuses", "/name", kNodeContainerName),
                 "/state/" + state);
}

// "REASON: MESSAGE", or whichever of the two `state` has.
std::string ReasonAndMessage(const Json& state) {
  const std::string reason = TextAt(state, "/reason");
  std::string message(Trim(TextAt(state, "/message")));
  if (message.size() > kLongestPodMessage) {
    message.replace(0, message.size() - kLongestPodMessage, "...");
  }
  return reason + (reason.empty() || message.empty() ? "" : ": ") + message;
}

// The pod itself has a reason if its machine has evicted or refused it.
std::string ReasonForEnd(const Json& pod) {
  std::string reason = ReasonAndMessage(ValueAt(pod, "/status"));
  const Json ended = NodeContainerState(pod, "terminated");
  if (!reason.empty() || ended.is_null()) return reason;
  return fmt::format("exit code {}, {}", Dump(ValueAt(ended, "/exitCode")),
                     ReasonAndMessage(ended));
}

PodStatus StatusOfPendingPod(const Json& pod, double now) {
  using Stage = PodStatus::Stage;
  const auto since = [&](std::optional<double> time) {
    return FromSeconds(std::clamp(now - time.value_or(now), 0.0, Seconds(kLongestDuration)));
  };
  const Json scheduled = ItemWith(pod, "/status/conditions", "/type", "PodScheduled");
  if (TextAt(pod, "/spec/nodeName").empty()) {
    return {Stage::kUnscheduled, ReasonAndMessage(scheduled),
            since(TimeAt(pod, "/metadata/creationTimestamp"))};
  }
  const Json waiting = NodeContainerState(pod, "waiting");
  const std::string reason = TextAt(waiting, "/reason");
  PodStatus status{Stage::kStarting, reason == "ContainerCreating" ? "" : ReasonAndMessage(waiting),
                   since(TimeAt(scheduled, "/lastTransitionTime"))};
  if (reason == "ErrImagePull" || reason == "ImagePullBackOff") status.stage = Stage::kPullFailing;
  if (reason == "InvalidImageName" || reason == "ErrImageNeverPull") {
    status.stage = Stage::kUnstartable;
  }
  return status;
}

}  // namespace

PodStatus PodStatus::Of(const Json& pod, double now) {
  const std::string phase = TextAt(pod, "/status/phase");
  // A container that a webhook has added can keep the pod running after its node has exited.
  const Json ended = NodeContainerState(pod, "terminated");
  if (phase == "Succeeded" || ValueAt(ended, "/exitCode") == 0) {
    return {Stage::kSucceeded, ReasonForEnd(pod)};
  }
  if (phase == "Failed" || !ended.is_null()) return {Stage::kFailed, ReasonForEnd(pod)};
  // This time is the end of the grace period.
  if (const std::optional<double> deletion = TimeAt(pod, "/metadata/deletionTimestamp")) {
    return {now > *deletion ? Stage::kUnresponsive : Stage::kTerminating,
            ReasonAndMessage(ItemWith(pod, "/status/conditions", "/type", "DisruptionTarget"))};
  }
  return phase == "Running" ? PodStatus{Stage::kRunning} : StatusOfPendingPod(pod, now);
}

}  // namespace dsec::cluster
