// Other ways to run a command, with which the benchmarks compare dsec. In each, `folder` must hold
// the unpacked image in its subfolder "root", as UnpackImage in measure.h makes it.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/process/child_process.h"
#include "cli/testing/measure.h"

namespace dsec::cli {

// Both run `command` in that root once for each line that the script `lines` prints, with the line
// in place of "{}", one process per core. RunChrootLoop uses no sandbox.
void RunChrootLoop(const Path& folder, const std::string& lines, const std::string& command);
void RunBubblewrapLoop(const Path& folder, const std::string& lines, const std::string& command);

// The cheapest possible container, as a lower bound: a process in new mount, PID, UTS, IPC and
// network namespaces, on an overlay. It has no /proc, /dev, user namespace, cgroup or seccomp
// filter. The destructor kills it.
class MinimalContainer {
 public:
  MinimalContainer(const Path& folder, int number, const std::vector<std::string>& argv);
  MinimalContainer(const MinimalContainer&) = delete;
  MinimalContainer& operator=(const MinimalContainer&) = delete;
  ~MinimalContainer();

  // Throws unless the process exits with 0.
  void Wait();
  void Kill();

 private:
  Path scratch_;
  std::optional<ChildProcess> process_;
};

// Starts `containers` containers with podman, `at_once` at a time, and runs each of the shell
// scripts `steps` in /workspace of each. Throws if one fails.
void RunStepsInPodman(const Path& folder, const std::vector<std::string>& steps, int containers,
                      int at_once);

// Times `count` runs of `true` under "crun", "runc" or "podman". Throws if the engine is missing or
// fails.
TimingSamples TimeEngine(const Path& folder, const std::string& engine, int count);

}  // namespace dsec::cli
