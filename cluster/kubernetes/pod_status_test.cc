#include "cluster/kubernetes/pod_status.h"

#include <nlohmann/json.hpp>

#include "base/testing/scratch.h"

namespace dsec::cluster {
namespace {

PodStatus StatusAtOneMinute(const std::string& pod) { return PodStatus::Of(ParseJson(pod), 60); }

TEST(PodStatusTest, TheWaitStartsAgainOnceThePodHasAMachine) {
  Json pod = ParseJson(R"({"metadata": {"creationTimestamp": "1970-01-01T00:00:10Z"},
      "status": {"phase": "Pending", "conditions": [{"type": "PodScheduled",
        "reason": "Unschedulable", "message": "no room", "lastTransitionTime": "1970-01-01T00:00:40Z"}]}})");
  EXPECT_EQ(PodStatus::Of(pod, 60).reason, "Unschedulable: no room");
  EXPECT_EQ(PodStatus::Of(pod, 60).waited, 50s);
  pod["spec"]["nodeName"] = "machine";
  EXPECT_EQ(PodStatus::Of(pod, 60).stage, PodStatus::Stage::kStarting);
  EXPECT_EQ(PodStatus::Of(pod, 60).waited, 20s);
}

TEST(PodStatusTest, APodOnAFailedMachineIsGivenUpAfterItsGracePeriod) {
  const Json pod = ParseJson(
      R"({"metadata": {"deletionTimestamp": "1970-01-01T00:01:00Z"}, "status": {"phase": "Running"}})");
  EXPECT_EQ(PodStatus::Of(pod, 59).stage, PodStatus::Stage::kTerminating);
  EXPECT_EQ(PodStatus::Of(pod, 61).stage, PodStatus::Stage::kUnresponsive);
}

TEST(PodStatusTest, TheNodesExitEndsAPodThatASidecarKeepsRunning) {
  const PodStatus status =
      StatusAtOneMinute(R"({"status": {"phase": "Running", "containerStatuses": [
      {"name": "proxy", "state": {"running": {}}},
      {"name": "node", "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}]}})");
  EXPECT_EQ(status.stage, PodStatus::Stage::kFailed);
  EXPECT_EQ(status.reason, "exit code 137, OOMKilled");
}

TEST(PodStatusTest, AnEvictionByTheKubeletHasTheKubeletsReason) {
  EXPECT_EQ(StatusAtOneMinute(
                R"({"status": {"phase": "Failed", "reason": "Evicted", "message": "low on disk"}})")
                .reason,
            "Evicted: low on disk");
}

}  // namespace
}  // namespace dsec::cluster
