#include "backends/host/cgroup.h"

#include <fcntl.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/fiber/fiber.h"
#include "base/text.h"

namespace dsec::backend {
namespace {

constexpr int kCpuPeriodMicroseconds = 100'000;
constexpr Duration kCgroupPollTimeout = 30s;

// cgroup v1 has no event for the end of a freeze or removal. Both usually take under a millisecond.
template <class Test>
bool PollUntil(const Test& holds) {
  const Deadline deadline = After(kCgroupPollTimeout);
  for (Duration pause = 50us; !holds(); pause = std::min<Duration>(pause * 2, 20ms)) {
    if (Clock::now() > deadline) return false;
    SleepFor(pause);
  }
  return true;
}

// Returns the number that follows `key`, or the first number if `key` is empty.
uint64_t NumberAfter(std::string_view key, const std::vector<std::string_view>& words) {
  auto value = words.begin();
  if (!key.empty()) value = std::ranges::next(std::ranges::find(words, key), 1, words.end());
  return value == words.end() ? 0 : ParseNumber<uint64_t>(*value).value_or(0);
}

}  // namespace

std::set<Path> DistinctFolders(const CgroupFolders& group) {
  std::set<Path> distinct;
  for (const auto& [controller, folder] : group.folders) distinct.insert(folder);
  return distinct;
}

bool WriteCgroupFile(const Path& file, std::string_view value) {
  const Fd fd(open(file.c_str(), O_WRONLY | O_CLOEXEC));
  return fd && write(fd.get(), value.data(), value.size()) >= 0;
}

void RemoveCgroup(const Path& folder) {
  const auto remove = [&] { return rmdir(folder.c_str()) == 0 || errno == ENOENT; };
  if (remove()) return;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.is_directory()) RemoveCgroup(entry.path());
  }
  if (!PollUntil(remove)) throw SystemError("remove the cgroup", folder.native());
}

Cgroup::Cgroup(CgroupFolders parent, const std::string& name) : location_(std::move(parent)) {
  for (auto& [controller, folder] : location_.folders) folder /= name;
  // If this fails halfway, the folders made so far are removed along with the parent cgroup.
  for (const Path& folder : DistinctFolders(location_)) MakeFolders(folder, 0755);
}

Cgroup::~Cgroup() {
  for (const Path& folder : DistinctFolders(location_))
    BestEffort("remove a cgroup", [&] { RemoveCgroup(folder); });
}

std::optional<Path> Cgroup::File(CgroupController controller, const char* v1,
                                 const char* v2) const {
  if (!Has(controller)) return std::nullopt;
  return location_.folders.at(controller) / (location_.unified ? v2 : v1);
}

void Cgroup::Write(CgroupController controller, const char* v1, const char* v2,
                   const std::string& value) {
  const std::optional<Path> file = File(controller, v1, v2);
  if (file && !WriteCgroupFile(*file, value)) {
    throw SystemError("write " + value + " to", file->native());
  }
}

std::string Cgroup::Read(CgroupController controller, const char* v1, const char* v2) const {
  const std::optional<Path> file = File(controller, v1, v2);
  return file ? ReadFile(*file) : "";
}

uint64_t Cgroup::ReadNumber(CgroupController controller, const char* v1, const char* v2,
                            std::string_view key) const {
  return NumberAfter(key, Words(Read(controller, v1, v2)));
}

void Cgroup::LimitMemory(Bytes limit) {
  memory_limit_ = limit;
  Write(CgroupController::kMemory, "memory.limit_in_bytes", "memory.max",
        std::to_string(limit.count));
}

// These files exist only where the kernel accounts for swap.
void Cgroup::ForbidSwap() {
  if (auto swap =
          File(CgroupController::kMemory, "memory.memsw.limit_in_bytes", "memory.swap.max")) {
    WriteCgroupFile(*swap, location_.unified ? "0" : std::to_string(memory_limit_.count));
  }
}

void Cgroup::LimitPids(int limit) {
  Write(CgroupController::kPids, "pids.max", "pids.max", std::to_string(limit));
}

void Cgroup::LimitCpus(double cpus) {
  const auto quota = std::to_string(static_cast<int64_t>(cpus * kCpuPeriodMicroseconds));
  const std::optional<Path> file = File(CgroupController::kCpu, "cpu.cfs_quota_us", "cpu.max");
  // cgroup v1 refuses a quota above an ancestor's. The ancestor's quota then applies anyway.
  if (file && !WriteCgroupFile(*file, quota) && (location_.unified || errno != EINVAL)) {
    throw SystemError("limit CPU time in", file->native());
  }
}

void Cgroup::SetQos(Qos qos) {
  const bool is_idle = qos == Qos::kBestEffort;
  const std::optional<Path> idle = File(CgroupController::kCpu, "cpu.idle", "cpu.idle");
  if (!idle || WriteCgroupFile(*idle, is_idle ? "1" : "0")) return;
  if (errno != ENOENT) throw SystemError("write to", idle->native());
  // Linux 5.14 has no idle cgroups. The least weight comes close.
  const char* least = location_.unified ? "1" : "2";
  const char* usual = location_.unified ? "100" : "1024";
  Write(CgroupController::kCpu, "cpu.shares", "cpu.weight", is_idle ? least : usual);
}

std::vector<Fd> Cgroup::OpenJoinFiles() const {
  std::vector<Fd> join_files;
  for (const Path& folder : DistinctFolders(location_)) {
    join_files.push_back(Open(folder / (location_.unified ? "cgroup.procs" : "tasks"), O_WRONLY));
  }
  return join_files;
}

std::vector<Fd> Cgroup::OpenFdsForSpawn() const {
  if (!location_.unified) return OpenJoinFiles();
  std::vector<Fd> folders;
  for (const Path& folder : DistinctFolders(location_)) {
    folders.push_back(Open(folder, O_RDONLY | O_DIRECTORY));
  }
  return folders;
}

void Cgroup::Freeze() {
  const std::optional<Path> state =
      File(CgroupController::kFreezer, "freezer.state", "cgroup.events");
  const bool frozen = !state || PollUntil([&] {
    // Repeat the request each time, because cgroup v1 can miss a process that was forking.
    Write(CgroupController::kFreezer, "freezer.state", "cgroup.freeze",
          location_.unified ? "1" : "FROZEN");
    return ReadFile(*state).find(location_.unified ? "frozen 1" : "FROZEN") != std::string::npos;
  });
  if (frozen) return;
  Thaw();
  throw Error(Code::kInternal, "timed out while freezing the sandbox's processes");
}

void Cgroup::Thaw() {
  Write(CgroupController::kFreezer, "freezer.state", "cgroup.freeze",
        location_.unified ? "0" : "THAWED");
}

// If asked to reclaim more than it can free, the kernel waits 100 ms for writeback, so dirty pages
// are not counted. Nor are mapped files, which are mostly programs that other sandboxes are
// running.
Bytes Cgroup::ReclaimableMemory() const {
  const std::string statistics = Read(CgroupController::kMemory, "memory.stat", "memory.stat");
  const auto figure = [this, words = Words(statistics)](const char* v1, const char* v2) {
    return NumberAfter(location_.unified ? v2 : v1, words);
  };
  const uint64_t files =
      figure("inactive_file", "inactive_file") + figure("active_file", "active_file");
  const uint64_t busy = figure("dirty", "file_dirty") + figure("writeback", "file_writeback") +
                        figure("mapped_file", "file_mapped");
  struct sysinfo host{};
  sysinfo(&host);
  return {files - std::min(files, busy) +
          std::min<uint64_t>(figure("rss", "anon"), host.freeswap * host.mem_unit)};
}

// A write here fails if the kernel reclaimed only part of the amount, which is not an error.
void Cgroup::ReleaseMemory() {
  const uint64_t amount = ReclaimableMemory().count;
  if (amount < KiB(256).count) return;
  const Path& folder = location_.folders.at(CgroupController::kMemory);
  const uint64_t used = MemoryUsed().count;
  const std::string rest = std::to_string(used - std::min(used, amount));
  if (location_.unified) {
    WriteCgroupFile(folder / "memory.swap.max", std::to_string(memory_limit_.count));
    if (!WriteCgroupFile(folder / "memory.reclaim", std::to_string(amount)) && errno == ENOENT) {
      // That file came with Linux 5.19. Lowering memory.high reclaims too, and kills nothing.
      WriteCgroupFile(folder / "memory.high", rest);
      Write(CgroupController::kMemory, "", "memory.high", "max");
    }
    WriteCgroupFile(folder / "memory.swap.max", "0");
    return;
  }
  // Version 1 reclaims down to a lowered limit, and kills nothing for it.
  WriteCgroupFile(folder / "memory.limit_in_bytes", rest);
  Write(CgroupController::kMemory, "memory.limit_in_bytes", "",
        std::to_string(memory_limit_.count));
}

Bytes Cgroup::MemoryUsed() const {
  return {ReadNumber(CgroupController::kMemory, "memory.usage_in_bytes", "memory.current")};
}

Bytes Cgroup::WorkingSet() const {
  const std::string statistics = Read(CgroupController::kMemory, "memory.stat", "memory.stat");
  const std::vector<std::string_view> words = Words(statistics);
  const std::string prefix = location_.unified ? "" : "total_";
  // Only cgroup v2 reports slab_reclaimable, which the dentry and inode caches make large.
  const uint64_t cached = NumberAfter(prefix + "inactive_file", words) +
                          NumberAfter(prefix + "active_file", words) +
                          NumberAfter("slab_reclaimable", words);
  const uint64_t used = MemoryUsed().count;
  return {used - std::min(used, cached)};
}

uint64_t Cgroup::PidsUsed() const {
  return ReadNumber(CgroupController::kPids, "pids.current", "pids.current");
}

uint64_t Cgroup::OutOfMemoryKills() const {
  return ReadNumber(CgroupController::kMemory, "memory.oom_control", "memory.events", "oom_kill");
}

bool Cgroup::HasReachedMemoryLimit() const {
  if (location_.unified)
    return ReadNumber(CgroupController::kMemory, "", "memory.events", "oom") > 0;
  const uint64_t peak = ReadNumber(CgroupController::kMemory, "memory.max_usage_in_bytes", "");
  return peak >= memory_limit_.count / 10 * 9;
}

uint64_t Cgroup::RefusedForks() const {
  return ReadNumber(CgroupController::kPids, "pids.events", "pids.events", "max");
}

// Memory that is still charged to an empty cgroup is cache, or is about to be freed.
bool Cgroup::IsReusable() const {
  return OutOfMemoryKills() == 0 && RefusedForks() == 0 && !HasReachedMemoryLimit() &&
         MemoryUsed().count <= memory_limit_.count / 32;
}

}  // namespace dsec::backend
