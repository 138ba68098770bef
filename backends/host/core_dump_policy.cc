#include "backends/host/core_dump_policy.h"

#include "base/os/file.h"
#include "base/text.h"

namespace dsec::backend {

CoreDumpPolicy CoreDumpPolicy::For(std::string_view pattern, std::string_view suid_dumpable,
                                   rlim_t hard_limit) {
  constexpr const char* kName = "core dumps";
  const auto pinned = [](FeatureSupportLevel support, const char* detail) {
    return CoreDumpPolicy{.pins_limit = true, .capability = Capability{kName, support, detail}};
  };
  if (pattern.starts_with('@')) {
    return pinned(FeatureSupportLevel::kPartial,
                  "a sandbox's dumps reach the host's socket in kernel.core_pattern, whatever its "
                  "core limit");
  }
  if (pattern.starts_with('|') && hard_limit < kCoreLimitWithoutDumps) {
    return pinned(FeatureSupportLevel::kPartial,
                  "a sandbox's dumps reach the host's program in kernel.core_pattern; start the "
                  "node with a hard core limit above 0");
  }
  if (pattern.starts_with('|')) {
    return pinned(FeatureSupportLevel::kFull,
                  "off in sandboxes, since kernel.core_pattern names a program");
  }
  // The kernel writes the dump of a setuid program relative to the host's root.
  if (pattern.starts_with('/') && suid_dumpable == "2") {
    return pinned(FeatureSupportLevel::kFull, "off in sandboxes, since fs.suid_dumpable is 2");
  }
  if (hard_limit != RLIM_INFINITY) {
    return pinned(FeatureSupportLevel::kFull,
                  "off in sandboxes, since the node has a hard core limit");
  }
  return {.pins_limit = false,
          .capability = Capability{kName, FeatureSupportLevel::kFull,
                                   "written inside a sandbox that raises its core limit"}};
}

const CoreDumpPolicy& CoreDumpPolicy::OfHost() {
  static const CoreDumpPolicy kPolicy = [] {
    rlimit limit{};
    getrlimit(RLIMIT_CORE, &limit);
    // A kernel that is built without core dumps has no pattern.
    return For(ReadFileIfPresent("/proc/sys/kernel/core_pattern").value_or(""),
               Trim(ReadFileIfPresent("/proc/sys/fs/suid_dumpable").value_or("")), limit.rlim_max);
  }();
  return kPolicy;
}

}  // namespace dsec::backend
