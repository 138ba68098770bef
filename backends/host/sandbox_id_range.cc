#include "backends/host/sandbox_id_range.h"

#include <pwd.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include <fmt/format.h>

#include "backends/host/host_diagnosis.h"
#include "base/error.h"
#include "base/process/child_process.h"
#include "base/text.h"

namespace dsec::backend {
namespace {

constexpr uint32_t kFewestSubordinateIds = 65536;

struct SubordinateRange {
  uint32_t first = 0;
  uint32_t count = 0;
};

// Empty if the user has no name. The static program reads only /etc/passwd, so the host's own `id`
// is asked about a user from LDAP or the like.
std::string NameOfThisUser() {
  if (const passwd* user = getpwuid(geteuid())) return user->pw_name;
  ProgramResult asked;
  const bool ran = Succeeds([&] { asked = RunProgram({.argv = {"id", "-un"}}); });
  return ran && asked.termination.ok() ? std::string(LastLine(asked.output)) : "";
}

// This user's first range in /etc/subuid or /etc/subgid that is large enough.
std::optional<SubordinateRange> SubordinateIds(const char* file, const std::string& user_name) {
  const std::string ranges = ReadFileIfPresent(file).value_or("");
  for (const std::string_view line : Words(ranges, "\n")) {
    const std::vector<std::string_view> fields = Split(line, ':');
    const bool is_ours =
        (!user_name.empty() && fields[0] == user_name) || fields[0] == std::to_string(geteuid());
    if (!is_ours || fields.size() != 3) continue;
    const std::optional<uint32_t> first = ParseNumber<uint32_t>(fields[1]);
    const uint32_t count = ParseNumber<uint32_t>(fields[2]).value_or(0);
    if (first && count >= kFewestSubordinateIds) return SubordinateRange{*first, count};
  }
  return std::nullopt;
}

bool IsHostRoot() {
  const std::string map = ReadFile("/proc/self/uid_map");
  return geteuid() == 0 && Words(map) == std::vector<std::string_view>{"0", "0", "4294967295"};
}

}  // namespace

SandboxIdRange AcquireSandboxIds() {
  if (IsHostRoot()) return {};
  const uid_t user = geteuid();
  const gid_t group = getegid();
  const std::string name = NameOfThisUser();
  const std::optional<SubordinateRange> users = SubordinateIds("/etc/subuid", name);
  const std::optional<SubordinateRange> groups = SubordinateIds("/etc/subgid", name);
  const uint32_t count =
      users && groups ? std::min({users->count, groups->count, SandboxIdRange().count}) : 1;

  // newuidmap and newgidmap are setuid, which has an effect only outside the new namespace. So a
  // shell is started before the unshare, and waits on a pipe to run them.
  Pipe go = MakePipe();
  std::optional<ChildProcess> mapper;
  if (users && groups) {
    mapper.emplace(ProcessOptions{
        .argv = {"/bin/sh", "-c",
                 fmt::format("read go && command -v newgidmap && newuidmap {0} 0 {1} 1 1 "
                             "{2} {5} && newgidmap {0} 0 {3} 1 1 {4} {5}",
                             getpid(), user, users->first, group, groups->first, count)},
        .fds = {go.read.get(), -1, -1}});
  }
  if (unshare(CLONE_NEWUSER) != 0) {
    throw Error(Code::kUnsupported, SystemError("create a user namespace").message(),
                HostFacts::Read().NamespaceHint());
  }
  WriteAll(go.write.get(), "\n");
  if (mapper && mapper->Wait().ok()) {
    return {.first = 1, .count = count, .rootless = true, .first_on_host = users->first};
  }

  try {
    WriteFile("/proc/self/setgroups", "deny");
    WriteFile("/proc/self/uid_map", fmt::format("0 {} 1", user));
    WriteFile("/proc/self/gid_map", fmt::format("0 {} 1", group));
  } catch (const Error& error) {
    // AppArmor's restriction lets the namespace be created, but without any capability in it.
    throw Error(Code::kUnsupported, error.message(), HostFacts::Read().NamespaceHint());
  }
  return {.first = 0, .count = 1, .rootless = true, .first_on_host = user};
}

}  // namespace dsec::backend
