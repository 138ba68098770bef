// The PID namespace of a container (the owner) that other containers have joined, as the verifier's
// does in shared isolation. The owner and each joining container hold this object.

#pragma once

#include <functional>
#include <set>

#include "backends/backend.h"

namespace dsec::backend {

// If a process is in that mount namespace, returns the path of one of its live threads. `process`
// is the process's folder in /proc. Both paths are relative to `folder`.
std::optional<std::string> FindThreadInMountNamespace(const Fd& folder, const std::string& process,
                                                      ino_t mount_namespace);

class SharedPidNamespace {
 public:
  // `proc` is the owner's /proc. `has_owner_crashed` says whether the owner's own processes are the
  // cause of its end, and is not called after End.
  SharedPidNamespace(Fd proc, std::function<bool()> has_owner_crashed)
      : proc_(std::move(proc)), has_owner_crashed_(std::move(has_owner_crashed)) {}

  // While the namespace has members, the owner's /proc lists only the processes that the reader
  // could trace. Otherwise it would show the members' command lines, which may contain tests.
  void Add(Sandbox& member);
  void Remove(Sandbox& member);

  // Kills the members, since PID 1 cannot exit while one of them is frozen. The owner calls this
  // when it is killed.
  void End();
  // Whether the owner has ended, or is ending, for a cause other than its own processes.
  [[nodiscard]] bool IsOwnerLost() const;

  // Signals the processes that are in the mount namespace `mounts`, which no process of a sandbox
  // can leave. Returns how many it found. Blocks.
  [[nodiscard]] size_t SignalProcessesIn(const Fd& mounts, int signal) const;

  [[nodiscard]] const Fd& proc() const { return proc_; }

 private:
  void SetProcVisibility(const char* hidepid) const;

  Fd proc_;
  std::function<bool()> has_owner_crashed_;
  std::set<Sandbox*> members_;
  bool has_ended_ = false;
};

}  // namespace dsec::backend
