#include "cluster/node/admission.h"

#include <sys/resource.h>
#include <sys/statvfs.h>

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

// Its own four, and a connection for a request in flight.
constexpr uint64_t kDescriptorsPerSandbox = 5;
constexpr uint64_t kSpareDescriptors = 256;

Bytes MemoryFigure(std::string_view meminfo, std::string_view name) {
  const std::vector<std::string_view> words = Words(meminfo.substr(meminfo.find(name), 64));
  return KiB(ParseNumber<uint64_t>(words.at(1)).value_or(0));
}

}  // namespace

Bytes FreeDisk(const Path& folder) {
  struct statvfs disk{};
  Check(statvfs(folder.c_str(), &disk), "examine", folder.native());
  return {disk.f_bavail * disk.f_frsize};
}

HostState MeasureHost(const Path& scratch) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const std::string meminfo = ReadFile("/proc/meminfo");
  const std::string load = ReadFile("/proc/loadavg");  // "0.1 0.2 0.3 RUNNING/TASKS LAST_PID"
  return {.descriptor_limit = files.rlim_cur,
          .tasks = ParseNumber<uint64_t>(Words(load, " /").at(4)).value_or(0),
          .pid_limit = ParseNumber<uint64_t>(ReadFile("/proc/sys/kernel/pid_max")).value_or(0),
          .memory_available = MemoryFigure(meminfo, "MemAvailable:"),
          .memory_total = MemoryFigure(meminfo, "MemTotal:"),
          .disk_free = FreeDisk(scratch)};
}

int MostConnections(uint64_t descriptor_limit) {
  return static_cast<int>(std::min<uint64_t>(descriptor_limit / 16, 1'000'000));
}

void Admit(const HostState& host) {
  const auto require = [](bool holds, const auto& shortage) {
    if (!holds) throw Error(Code::kBusy, "the node has no room: " + shortage());
  };
  require((host.sandboxes + 1) * kDescriptorsPerSandbox + kSpareDescriptors +
                  uint64_t{2} * MostConnections(host.descriptor_limit) <=
              host.descriptor_limit,
          [&] {
            return fmt::format("{} sandboxes are all that {} open files allow", host.sandboxes,
                               host.descriptor_limit);
          });
  require(host.tasks < host.pid_limit / 10 * 7, [&] {
    return fmt::format("{} of {} process ids are in use", host.tasks, host.pid_limit);
  });
  require(host.memory_available.count > host.memory_total.count / 16, [&] {
    return fmt::format("only {} of memory is available", Format(host.memory_available));
  });
  require(host.disk_free > kDiskReserve,
          [&] { return fmt::format("only {} of disk is free", Format(host.disk_free)); });
}

}  // namespace dsec
