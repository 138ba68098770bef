#include "cluster/node/scope.h"

#include <unistd.h>

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "backends/cgroup_tree.h"
#include "base/child.h"
#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

// The tightest limits on our group and its ancestors, as options of systemd-run. A scope lies
// outside those groups, and must not be a way around them.
std::vector<std::string> InheritedLimits() {
  std::map<std::string, uint64_t> limits;
  const auto tighten = [&](const char* property, uint64_t value) {
    uint64_t& limit = limits.try_emplace(property, value).first->second;
    limit = std::min(limit, value);
  };
  const std::string membership = ReadFile("/proc/self/cgroup");
  const std::string_view group = Words(membership, "\n").back();  // 0::/path
  for (Path at = group.substr(group.find('/') + 1); !at.empty(); at = at.parent_path()) {
    const auto number = [&](const char* file, size_t index = 0) {
      const std::string text = ReadFileIfPresent("/sys/fs/cgroup" / at / file).value_or("");
      const std::vector<std::string_view> words = Words(text);
      return ParseNumber<uint64_t>(index < words.size() ? words[index] : "max");
    };
    if (const auto bytes = number("memory.max")) tighten("MemoryMax={}", *bytes);
    if (const auto tasks = number("pids.max")) tighten("TasksMax={}", *tasks);
    if (const auto quota = number("cpu.max"), period = number("cpu.max", 1); quota && period) {
      tighten("CPUQuota={}%", std::max<uint64_t>(*quota * 100 / *period, 1));
    }
  }
  std::vector<std::string> options;
  options.reserve(limits.size());
  for (const auto& [property, limit] : limits) {
    options.push_back("--property=" + fmt::format(fmt::runtime(property), limit));
  }
  return options;
}

bool CanLaunch(std::vector<std::string> launcher) {
  launcher.emplace_back("true");
  bool works = false;
  BestEffort([&] { works = RunProgram({.argv = launcher}).termination.ok(); });
  return works;
}

}  // namespace

std::vector<std::string> ScopeLauncher() {
  if (!exists(Path("/run/systemd/system")) || !backend::CgroupTree::NeedsOwnGroup()) return {};
  std::vector<std::string> launcher = InheritedLimits();
  launcher.insert(launcher.begin(), {"systemd-run", "--scope", "--quiet", "--collect",
                                     "--no-ask-password", "--property=Delegate=yes"});
  if (geteuid() != 0) launcher.emplace_back("--user");
  if (!CanLaunch(launcher)) launcher.clear();
  return launcher;
}

}  // namespace dsec
