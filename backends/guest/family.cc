#include "backends/guest/family.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <string>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace dsec::guest {
namespace {

constexpr uint64_t kFirstMark = 1'000'000;
constexpr int kMostSweeps = 100;

Duration TimeStarved(pid_t pid) {
  const std::string statistics = ReadProc(pid, "schedstat");
  const std::vector<std::string_view> numbers = Words(statistics);
  return Duration(numbers.size() > 1 ? ParseNumber<int64_t>(numbers[1]).value_or(0) : 0);
}

}  // namespace

std::vector<pid_t> OtherProcesses() {
  std::vector<pid_t> pids;
  for (const std::string& name : ListFolder("/proc")) {
    if (const pid_t pid = ParseNumber<pid_t>(name).value_or(1); pid != 1) pids.push_back(pid);
  }
  return pids;
}

std::string ReadProc(pid_t pid, const std::string& name) {
  std::string text;
  BestEffort([&] { text = ReadFile("/proc/" + std::to_string(pid) + "/" + name); });
  return text;
}

Duration CpuTimeOf(const rusage& usage) {
  return std::chrono::seconds(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         std::chrono::microseconds(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

void Family::Enrol(pid_t pid) const {
  rlimit limit{};
  prlimit(pid, RLIMIT_LOCKS, nullptr, &limit);
  limit.rlim_cur = kFirstMark + number;
  prlimit(pid, RLIMIT_LOCKS, &limit, nullptr);
}

Duration Family::Kill(pid_t leader) const {
  // Whoever is left has the guest for an ancestor.
  if (siginfo_t info{}; waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
    return {};
  // All are stopped before any dies, or a fork bomb would fill each place as it came free.
  kill(-leader, SIGSTOP);
  std::set<pid_t> members;
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    const size_t known = members.size();
    for (const pid_t pid : OtherProcesses()) {
      rlimit limit{};
      prlimit(pid, RLIMIT_LOCKS, nullptr, &limit);
      if (limit.rlim_cur == kFirstMark + number && members.insert(pid).second) kill(pid, SIGSTOP);
    }
    if (members.size() == known) break;
  }
  Duration starved{};
  for (const pid_t pid : members) {
    starved = std::max(starved, TimeStarved(pid));
    kill(pid, SIGKILL);
  }
  kill(-leader, SIGCONT);
  return starved;
}

std::map<pid_t, std::string> LivingProcesses() {
  std::map<pid_t, std::string> living;
  for (const pid_t pid : OtherProcesses()) {
    const std::string status = ReadProc(pid, "status");
    // A process whose first thread has ended shows as a zombie while the others run.
    const bool dead = status.empty() || (status.find("\nState:\tZ") != std::string::npos &&
                                         status.find("\nThreads:\t1\n") != std::string::npos);
    if (!dead) living[pid] = Trim(ReadProc(pid, "comm"));
  }
  return living;
}

}  // namespace dsec::guest
