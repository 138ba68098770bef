#include "backends/cgroup_tree.h"

#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>

#include <fmt/format.h>

#include "base/child.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/fields.h"
#include "base/text.h"

namespace dsec::backend {
namespace {

constexpr const char* kRecord = "cgroups";

// The least of `start` and the limits in `file` of our group and its ancestors.
uint64_t Tightest(uint64_t start, const CgroupFolders& own, Controller controller,
                  const char* file) {
  if (!own.folders.contains(controller)) return start;
  for (Path folder = own.folders.at(controller); exists(folder / "cgroup.procs");
       folder = folder.parent_path()) {
    const std::string text = ReadFileIfPresent(folder / file).value_or("");
    start = std::min(start, ParseNumber<uint64_t>(text).value_or(start));
  }
  return start;
}

bool Lists(const Path& file, Controller controller) {
  const std::string text = ReadFile(file);
  return std::ranges::count(Words(text), NameOf(controller)) > 0;
}

// The root of the whole hierarchy alone may hold processes beside limited groups.
bool IsRoot(const Path& folder) { return !exists(folder / "cgroup.type"); }

bool IsShared(const Path& folder) {
  const std::string members = ReadFile(folder / "cgroup.procs");
  return !IsRoot(folder) && Words(members).size() > 1;
}

// systemd gives such a unit no cpu controller, and stops it when any process beneath it, a
// sandbox's included, runs out of memory.
bool IsUndelegatedUnit(const Path& folder) {
  return (folder.extension() == ".service" || folder.extension() == ".scope") &&
         getxattr(folder.c_str(), "trusted.delegate", nullptr, 0) < 0 &&
         getxattr(folder.c_str(), "user.delegate", nullptr, 0) < 0;
}

void RemoveUnlocked(const std::vector<Path>& groups) {
  std::map<Path, Lock> dead;
  for (const Path& group : groups) {
    if (std::optional<Lock> lock = Lock::TryFolder(group)) dead.emplace(group, std::move(*lock));
  }
  // Under version 1 a frozen process cannot even die, and so holds its place in every hierarchy.
  for (const auto& [group, lock] : dead) {
    for (const std::string& name : ListFolder(group)) {
      WriteControl(group / name / "freezer.state", "THAWED");
    }
  }
  for (const auto& [group, lock] : dead) RemoveCgroup(group);
}

// Those of dead nodes whose state folders are elsewhere, or have been deleted.
void SweepSiblings(const CgroupFolders& own) {
  std::vector<Path> groups;
  for (const Path& folder : DistinctFolders(own)) {
    for (const std::string& name : ListFolder(folder)) {
      if (ScratchFolder::IsName(name)) groups.push_back(folder / name);
    }
  }
  BestEffort([&] { RemoveUnlocked(groups); });
}

}  // namespace

CgroupTree::CgroupTree(const Path& state) : cores_(UsableCores()) {
  CgroupFolders own = OwnCgroups();
  const auto installed = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  const char* memory_file = own.unified ? "memory.max" : "memory.limit_in_bytes";
  memory_ = {Tightest(installed, own, Controller::kMemory, memory_file) / 10 * 9};
  const auto pid_max = ParseNumber<uint64_t>(ReadFile("/proc/sys/kernel/pid_max")).value_or(32768);
  pids_ = static_cast<int>(Tightest(pid_max, own, Controller::kPids, "pids.max") / 10 * 8);

  std::erase_if(own.folders, [](const auto& at) { return access(at.second.c_str(), W_OK) != 0; });
  const std::string name = state.filename();
  std::string record;
  for (const Path& folder : DistinctFolders(own)) {
    record += fmt::format("{0}\n{0}-node\n", (folder / name).native());
  }
  WriteFile(state / kRecord, record);

  if (own.unified && !own.folders.empty()) Delegate(own, name);
  SweepSiblings(own);
  for (const Path& folder : DistinctFolders(own)) locks_.push_back(Lock::NewFolder(folder / name));
  parent_ = std::make_unique<Cgroup>(own, name);
  for (const auto& [controller, folder] : parent_->folders().folders) {
    if (!own.unified || controller == Controller::kFreezer) continue;
    if (!WriteControl(folder / "cgroup.subtree_control", fmt::format("+{}", NameOf(controller)))) {
      throw SystemError("enable controllers in", folder.native());
    }
  }
  parent_->LimitMemory(memory_);
  parent_->LimitPids(pids_);
}

// In version 2, a group that hands controllers down may hold no process, so the node steps aside
// into a leaf. A group that others share, or the root, is left as it is.
void CgroupTree::Delegate(CgroupFolders& own, const std::string& name) {
  own_ = own.folders.begin()->second;
  const Path control = own_ / "cgroup.subtree_control";
  if (!IsRoot(own_) && !IsShared(own_)) {
    leaf_ = own_ / (name + "-node");
    MakeFolders(leaf_, 0755);
    if (!WriteControl(leaf_ / "cgroup.procs", "0")) throw SystemError("join", leaf_.native());
    for (const auto& [controller, folder] : own.folders) {
      if (Lists(control, controller)) continue;
      if (WriteControl(control, fmt::format("+{}", NameOf(controller)))) {
        enabled_ += fmt::format("-{} ", NameOf(controller));
      }
    }
  }
  std::erase_if(own.folders, [&](const auto& at) {
    return at.first != Controller::kFreezer && !Lists(control, at.first);
  });
}

CgroupTree::~CgroupTree() {
  parent_.reset();
  if (leaf_.empty()) return;
  WriteControl(own_ / "cgroup.subtree_control", enabled_);
  WriteControl(own_ / "cgroup.procs", "0");
  rmdir(leaf_.c_str());
}

void CgroupTree::Sweep(const Path& state) {
  const std::string record = ReadFileIfPresent(state / kRecord).value_or("");
  std::vector<Path> groups;
  for (const Path group : Words(record, "\n")) {
    // A record that was cut short could name somebody else's group.
    if (group.filename().native().starts_with(state.filename().native())) groups.push_back(group);
  }
  RemoveUnlocked(groups);
}

bool CgroupTree::NeedsOwnGroup() {
  const CgroupFolders own = OwnCgroups();
  if (!own.unified) return false;
  const Path& folder = own.folders.begin()->second;
  return IsShared(folder) || IsUndelegatedUnit(folder);
}

std::unique_ptr<Cgroup> CgroupTree::Create(const Limits& limits) const {
  auto group = std::make_unique<Cgroup>(parent_->folders(), RandomHex(12));
  group->LimitMemory(limits.memory);
  group->LimitPids(limits.pids);
  // Setting a quota walks every group of the host, so one that could not bind is left out.
  if (limits.cpus < cores_) group->LimitCpus(limits.cpus);
  return group;
}

std::vector<Capability> CgroupTree::Capabilities() const {
  const bool unified = parent_->folders().unified;
  const auto describe = [&](Controller controller, const char* name) -> Capability {
    if (parent_->Has(controller)) {
      return {name, Support::kFull, unified ? "cgroup v2" : "cgroup v1"};
    }
    if (controller == Controller::kFreezer) {
      return {name, Support::kPartial, "by signal: there is no writable freezer cgroup"};
    }
    if (controller == Controller::kPids) {
      return {name, Support::kPartial,
              "for each user of a sandbox: there is no writable pids cgroup"};
    }
    return {name, Support::kMissing,
            fmt::format("not enforced: the node has no {} cgroup of its own to divide",
                        NameOf(controller))};
  };
  return {describe(Controller::kMemory, "memory limit"), describe(Controller::kCpu, "cpus limit"),
          describe(Controller::kPids, "pids limit"), describe(Controller::kFreezer, "pause")};
}

}  // namespace dsec::backend
