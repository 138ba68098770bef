#include "backends/host/host_diagnosis.h"

#include <map>

#include <gmock/gmock.h>

#include "base/testing/scratch.h"

namespace dsec::backend {
namespace {

using testing::HasSubstr;
using testing::Optional;

HostFacts HostWithFiles(const std::map<std::string, std::string>& files) {
  const TestFolder root;
  for (const auto& [path, text] : files) root.Write(path, text + "\n");
  return HostFacts::Read(root.path());
}

TEST(HostDiagnosisTest, ARefusedNamespaceIsTracedToItsCause) {
  const std::string apparmor = "proc/sys/kernel/apparmor_restrict_unprivileged_userns";
  EXPECT_THAT(HostWithFiles({{apparmor, "1"}}).NamespaceHint(), HasSubstr("--apparmor-profile"));
  EXPECT_THAT(HostWithFiles({{apparmor, "0"}}).NamespaceHint(), HasSubstr("sudo"));
  // A container sees its host's sysctl, but a profile for dsec would not help there.
  EXPECT_THAT(HostWithFiles({{apparmor, "1"}, {".dockerenv", ""}}).NamespaceHint(),
              HasSubstr("--privileged"));
  EXPECT_THAT(HostWithFiles({{"proc/sys/user/max_user_namespaces", "0"}}).NamespaceHint(),
              HasSubstr("user.max_user_namespaces is 0"));
}

TEST(HostDiagnosisTest, ARefusedOverlayIsTracedToItsCause) {
  EXPECT_THAT(HostWithFiles({{"run/.containerenv", ""}}).OverlayHint(), HasSubstr("volume"));
  EXPECT_THAT(HostWithFiles({{"proc/sys/kernel/osrelease", "5.15.167.4-microsoft-standard-WSL2"}})
                  .OverlayHint(),
              HasSubstr("/mnt/c"));
  EXPECT_THAT(HostWithFiles({}).OverlayHint(), HasSubstr("NFS"));
}

TEST(HostDiagnosisTest, KvmIsTriedOnlyWithTheCpusSupportAndAUsableDevice) {
  const std::pair<const std::string, std::string> cpu = {"proc/cpuinfo", "flags\t: fpu svm sse"};
  EXPECT_EQ(HostWithFiles({cpu, {"dev/kvm", ""}}).KvmObstacle(), std::nullopt);
  EXPECT_THAT(HostWithFiles({{"proc/cpuinfo", "flags\t: svm_lock"}, {"dev/kvm", ""}}).KvmObstacle(),
              Optional(HasSubstr("neither vmx nor svm")));
  HostFacts host = HostWithFiles({cpu});
  EXPECT_THAT(host.KvmObstacle(), Optional(HasSubstr("no /dev/kvm")));
  host.kvm = HostFacts::KvmDevice::kForbidden;
  EXPECT_THAT(host.KvmObstacle(), Optional(HasSubstr("usermod -aG kvm")));
}

}  // namespace
}  // namespace dsec::backend
