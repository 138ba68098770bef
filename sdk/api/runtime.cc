#include "sdk/api/runtime.h"

#include <fmt/format.h>

#include "base/error.h"

namespace dsec {

Runtime Runtime::With(const Runtime& overrides) const {
  Runtime merged = overrides;
  const auto inherit = [&](auto... members) {
    ((merged.*members = merged.*members ? merged.*members : this->*members), ...);
  };
  inherit(&Runtime::backend, &Runtime::workdir, &Runtime::user, &Runtime::shell, &Runtime::cpus,
          &Runtime::memory, &Runtime::disk, &Runtime::pids, &Runtime::idle_timeout, &Runtime::qos,
          &Runtime::network, &Runtime::preload, &Runtime::entrypoint, &Runtime::dax,
          &Runtime::guest, &Runtime::gpus, &Runtime::gpu_mode);
  merged.env.insert(env.begin(), env.end());
  return merged;
}

ResourceLimits ResourceLimits::Of(const Runtime& runtime) {
  ResourceLimits limits;
  limits.cpus = runtime.cpus.value_or(limits.cpus);
  limits.memory = runtime.memory.value_or(limits.memory);
  limits.disk = runtime.disk.value_or(limits.disk);
  limits.pids = runtime.pids.value_or(limits.pids);
  limits.qos = runtime.qos.value_or(limits.qos);
  const auto require = [](bool holds, const std::string& rule) {
    if (!holds) throw Error(Code::kInvalid, rule);
  };
  require(limits.cpus >= kFewestCpus && limits.cpus <= kMostCpus,
          fmt::format("cpus must be between {} and {}", kFewestCpus, kMostCpus));
  require(limits.pids >= kFewestPids && limits.pids <= kMostPids,
          fmt::format("pids must be between {} and {}", kFewestPids, kMostPids));
  require(runtime.gpus.value_or(0) >= 0 && runtime.gpus.value_or(0) <= kMostGpus,
          fmt::format("gpus must be between 0 and {}", kMostGpus));
  require(limits.memory >= kLeastMemory, "memory must be at least " + Format(kLeastMemory));
  require(limits.disk >= kLeastDisk, "disk must be at least " + Format(kLeastDisk));
  return limits;
}

}  // namespace dsec
