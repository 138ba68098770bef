#include "cluster/kubernetes/node_pod.h"

#include <nlohmann/json.hpp>

#include "base/testing/scratch.h"
#include "cluster/kubernetes/api_values.h"

namespace dsec::cluster {
namespace {

using testing::HasSubstr;

NodePodTemplate TemplateWith(const std::string& keys, int gpus = 0) {
  return {.settings = KubernetesSettings::Of(Toml::Parse({.text = "image = 'x'\n" + keys}), gpus),
          .gateway_url = "https://gateway:1",
          .variables = {{"DSEC_TOKEN", "hunter2"}}};
}

std::string PartOfPod(const NodePodTemplate& pod, const std::string& pointer) {
  return Dump(ValueAt(pod.Pod("pod", pod.settings.main, "secret"), pointer));
}

TEST(NodePodTest, TheTokenIsOnlyInTheSecret) {
  const NodePodTemplate pod = TemplateWith("");
  EXPECT_THAT(PartOfPod(pod, ""), testing::Not(HasSubstr("hunter2")));
  EXPECT_EQ(DecodeBase64(pod.SecretData().at("DSEC_TOKEN")), "hunter2");
}

TEST(NodePodTest, RequestsAreLimitsExceptForTheDisk) {
  EXPECT_EQ(
      PartOfPod(TemplateWith("resources = { cpu = 2, ephemeral-storage = '9Gi' }", 1),
                "/spec/containers/0/resources"),
      R"({"requests":{"cpu":"2","ephemeral-storage":"9Gi","memory":"8Gi","nvidia.com/gpu":"1"},)"
      R"("limits":{"cpu":"2","memory":"8Gi","nvidia.com/gpu":"1"}})");
}

TEST(NodePodTest, TheBurstPoolHasWhatItDoesNotReplace) {
  const PodPlacement burst = TemplateWith(R"(
      resources.memory = '1Gi'
      node_selector.pool = 'main'
      tolerations = [{ key = 'a' }]
      burst = { resources.cpu = 9, node_selector.spot = true })")
                                 .settings.burst.value();
  EXPECT_EQ(ToJson(burst.resources), R"({"cpu":"9","memory":"1Gi"})");
  EXPECT_EQ(ToJson(burst.node_selector), R"({"spot":"true"})");
  EXPECT_EQ(Dump(ParseJson(burst.tolerations)), R"([{"key":"a"}])");
}

TEST(NodePodTest, ExtraFieldsAreAddedAndReplaceItemsOfTheSameName) {
  const NodePodTemplate pod = TemplateWith(R"(
      extra_pod.spec.volumes = [{ name = 'data', hostPath.path = '/fast' }]
      extra_container.volumeMounts = [{ name = 'nfs', mountPath = '/shared' }])");
  EXPECT_EQ(PartOfPod(pod, "/spec/volumes/1"), R"({"hostPath":{"path":"/fast"},"name":"data"})");
  EXPECT_THAT(PartOfPod(pod, "/spec/volumes"), testing::Not(HasSubstr("emptyDir")));
  EXPECT_EQ(PartOfPod(pod, "/spec/containers/0/volumeMounts/2/name"), R"("nfs")");
  EXPECT_TRUE(MountsVolumeAt(pod.settings, "/shared/store"));
  EXPECT_FALSE(MountsVolumeAt(pod.settings, "/shared-store"));
  EXPECT_FALSE(MountsVolumeAt(TemplateWith("").settings, "/shared"));
}

TEST(NodePodTest, APrivilegedPodUsesNoGpu) {
  EXPECT_THAT(FailureOf([] { TemplateWith("privileged = true", 1); }),
              HasSubstr("other pods' GPUs"));
  EXPECT_THAT(PartOfPod(TemplateWith("privileged = true"), "/spec/containers/0/env"),
              HasSubstr(R"({"name":"CUDA_VISIBLE_DEVICES","value":""})"));
}

TEST(NodePodTest, MistakesAreNamed) {
  EXPECT_THAT(FailureOf([] { TemplateWith("node_selector = { kubernetes.io = 'x' }"); }),
              HasSubstr("in quotes"));
  EXPECT_THAT(FailureOf([] { TemplateWith("namespace = '../x'"); }), HasSubstr("lower-case"));
  EXPECT_THAT(FailureOf([] { PartOfPod(TemplateWith("extra_pod.metadata = 1"), ""); }),
              HasSubstr("must be tables"));
}

}  // namespace
}  // namespace dsec::cluster
