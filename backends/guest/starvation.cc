#include "backends/guest/starvation.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "backends/guest/family.h"
#include "backends/guest/protocol.h"
#include "base/file.h"
#include "base/text.h"

namespace dsec::guest {
namespace {

int64_t NumberAt(const std::vector<std::string_view>& words, size_t index) {
  return index < words.size() ? ParseNumber<int64_t>(words[index]).value_or(0) : 0;
}

// From the state on. The name before that may hold anything.
std::vector<std::string_view> FieldsOf(std::string_view stat) {
  return Words(stat.substr(stat.rfind(')') + 1));
}

CpuReading::Thread ReadThread(pid_t pid, const std::string& thread) {
  const std::string times = ReadProc(pid, "task/" + thread + "/schedstat");
  const std::string stat = ReadProc(pid, "task/" + thread + "/stat");
  const std::vector<std::string_view> fields = FieldsOf(stat);
  return {.ran = Duration(NumberAt(Words(times), 0)),
          .waited = Duration(NumberAt(Words(times), 1)),
          .is_runnable = !fields.empty() && fields[0] == "R"};
}

}  // namespace

CpuReading ReadCpu() {
  constexpr size_t kUserTime = 11;  // Then system time, and the same two of reaped children.
  const Duration tick = Duration(1s) / sysconf(_SC_CLK_TCK);
  rusage reaped{};
  getrusage(RUSAGE_CHILDREN, &reaped);
  CpuReading reading{.used = CpuTimeOf(reaped)};
  for (const pid_t pid : OtherProcesses()) {
    const std::string stat = ReadProc(pid, "stat");
    const std::vector<std::string_view> fields = FieldsOf(stat);
    for (size_t i = kUserTime; i < kUserTime + 4; ++i) reading.used += NumberAt(fields, i) * tick;
    BestEffort([&] {
      for (const std::string& thread : ListFolder("/proc/" + std::to_string(pid) + "/task")) {
        reading.threads[ParseNumber<pid_t>(thread).value_or(0)] = ReadThread(pid, thread);
      }
    });
  }
  return reading;
}

Duration TimeStolen(const CpuReading& before, const CpuReading& after, Duration elapsed,
                    double share) {
  Duration ran{};
  Duration waited{};
  for (const auto& [id, now] : after.threads) {
    const auto known = before.threads.find(id);
    const CpuReading::Thread then =
        known != before.threads.end() ? known->second : CpuReading::Thread();
    ran += now.ran - then.ran;
    const bool wanted_throughout = now.is_runnable && now.ran == then.ran;
    waited += wanted_throughout ? elapsed : now.waited - then.waited;
  }
  const auto served = duration_cast<Duration>(std::max(ran, after.used - before.used) / share);
  return std::max<Duration>(std::min(waited, elapsed - served), 0s);
}

void StarvationMeter::Restart(Deadline now) {
  last_ = now;
  reading_ = ReadCpu();
  allowance_ = kLongestStarvation;
}

Duration StarvationMeter::Take(Deadline now) {
  const CpuReading before = std::exchange(reading_, ReadCpu());
  const Duration stolen = std::min(TimeStolen(before, reading_, now - last_, share_), allowance_);
  allowance_ -= stolen;
  last_ = now - stolen;
  return stolen;
}

}  // namespace dsec::guest
