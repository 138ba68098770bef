#include "cluster/kubernetes/kubeconfig.h"

#include "base/testing/scratch.h"
#include "base/text.h"
#include "cluster/kubernetes/credential_plugin.h"

namespace dsec::cluster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kKubeconfigWithoutUser = R"(current-context: work
contexts:
- {name: work, context: {cluster: main, user: me, namespace: evals}}
- {name: other, context: {cluster: main}}
clusters:
- name: main
  cluster:
    server: https://cluster.example:6443/
    certificate-authority-data: YXV0aG9yaXR5
)";

class KubeconfigTest : public testing::Test {
 protected:
  KubernetesAccess AccessWithUser(const std::string& user, const std::string& context = "") {
    folder_.Write(".kube/config",
                  kKubeconfigWithoutUser + ("users: [{name: me, user: " + user + "}]"));
    return FindKubernetesAccess(context, {{"HOME", folder_.path()}});
  }

  PluginCredentials RunPlugin(const std::string& script) {
    folder_.Write(".kube/plugin", "#!/bin/sh\n" + script, 0755);
    const KubernetesAccess access = AccessWithUser(
        "{exec: {command: ./plugin, args: ['a b'], env: [{name: WHO, value: me}], "
        "provideClusterInfo: true}}");
    return RunCredentialPlugin(access.plugin.value(), access);
  }

  TestFolder folder_;
};

TEST_F(KubeconfigTest, TheContextNamesTheServerTheUserAndTheNamespace) {
  const KubernetesAccess access = AccessWithUser("{token: secret, as: you, as-groups: [g]}");
  EXPECT_EQ(access.server, "https://cluster.example:6443");
  EXPECT_EQ(access.tls.authorities, "authority");
  EXPECT_EQ(access.token, "secret");
  EXPECT_EQ(access.default_namespace, "evals");
  EXPECT_THAT(access.impersonation_headers,
              ElementsAre("Impersonate-User: you", "Impersonate-Group: g"));
  EXPECT_EQ(AccessWithUser("{token: secret}", "other").token, "");
  EXPECT_EQ(AccessWithUser("null", "other").default_namespace, "default");
}

TEST_F(KubeconfigTest, TheFirstFileWinsAndPathsStartAtTheirOwnFile) {
  const Path first =
      folder_.Write("first/config", "\xEF\xBB\xBF" + Replace(kKubeconfigWithoutUser, "\n", "\r\n"));
  const Path second = folder_.Write("second/config", R"(current-context: other
clusters: [{name: main, cluster: {server: "https://wrong.example"}}]
users: [{name: me, user: {client-key: my key.pem, tokenFile: token}}])");
  folder_.Write("second/my key.pem", "key");
  const KubernetesAccess access = FindKubernetesAccess(
      "", {{"KUBECONFIG", "/missing::" + first.native() + ":" + second.native()}});
  EXPECT_EQ(access.server, "https://cluster.example:6443");
  EXPECT_EQ(access.tls.client_key, "key");
  EXPECT_EQ(access.token_file, folder_.path() / "second/token");
}

TEST_F(KubeconfigTest, APodWithoutAKubeconfigUsesItsServiceAccount) {
  const Environment pod = {{"HOME", folder_.path()},
                           {"KUBERNETES_SERVICE_HOST", "fd00::1"},
                           {"KUBERNETES_SERVICE_PORT", "443"}};
  EXPECT_THAT(FailureOf([&] { FindKubernetesAccess("", pod, folder_.path()); }),
              HasSubstr("there is no kubeconfig"));
  for (const char* file : {"token", "ca.crt", "namespace"}) folder_.Write(file, file);
  const KubernetesAccess access = FindKubernetesAccess("", pod, folder_.path());
  EXPECT_EQ(access.server, "https://[fd00::1]:443");
  EXPECT_EQ(access.default_namespace, "namespace");
  EXPECT_EQ(access.token_file, folder_.path() / "token");
  // A named context must not silently become the pod's own cluster.
  EXPECT_THAT(FailureOf([&] { FindKubernetesAccess("work", pod, folder_.path()); }),
              HasSubstr("no context 'work'"));
}

TEST_F(KubeconfigTest, MistakesAreNamed) {
  EXPECT_THAT(FailureOf([&] { AccessWithUser("{}", "wrok"); }), HasSubstr("'work'"));
  EXPECT_THAT(FailureOf([&] { AccessWithUser("{"); }), HasSubstr("config:10: "));
  EXPECT_THAT(FailureOf([&] { AccessWithUser("{token: [1]}"); }), HasSubstr("line 10"));
  EXPECT_THAT(FailureOf([&] { AccessWithUser("{client-key: gone}"); }), HasSubstr(".kube/gone"));
  EXPECT_THAT(FailureOf([&] { AccessWithUser("{auth-provider: {name: oidc}}"); }),
              HasSubstr("'auth-provider' is not supported"));
}

TEST_F(KubeconfigTest, APluginGetsItsArgumentsItsVariablesAndTheCluster) {
  const PluginCredentials credentials = RunPlugin(R"(
    echo "$KUBERNETES_EXEC_INFO" | grep -q cluster.example || exit 1
    printf '{"status": {"token": "%s", "expirationTimestamp": "1970-01-01T02:00:05.5+02:00"}}' "$1 $WHO")");
  EXPECT_EQ(credentials.token, "a b me");
  EXPECT_EQ(credentials.expires, 5);
}

TEST_F(KubeconfigTest, APluginsFailureShowsItsMessageButNeverItsStdout) {
  EXPECT_THAT(FailureOf([&] { RunPlugin("echo the session has expired >&2; exit 7"); }),
              HasSubstr("exited with 7: the session has expired"));
  EXPECT_THAT(FailureOf([&] { RunPlugin("echo hunter2"); }),
              testing::AllOf(HasSubstr("no ExecCredential"), testing::Not(HasSubstr("hunter2"))));
  const KubernetesAccess access = AccessWithUser("{exec: {command: gone, installHint: Get it}}");
  EXPECT_THAT(FailureOf([&] { RunCredentialPlugin(access.plugin.value(), access); }),
              HasSubstr("Get it"));
}

}  // namespace
}  // namespace dsec::cluster
