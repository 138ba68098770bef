// What dsec is measured against. `folder` holds the unpacked image as "root" (measure.h).

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/child.h"
#include "cli/testing/measure.h"

namespace dsec {

// Each runs `command` of that root for every line that the script `lines` prints, with the line in
// place of "{}", as many at once as there are cores. The first has no sandbox.
void BareLoop(const Path& folder, const std::string& lines, const std::string& command);
void BubblewrapLoop(const Path& folder, const std::string& lines, const std::string& command);

// The kernel's floor: a process in new mount, PID, UTS, IPC and network namespaces, on an overlay.
// It has no /proc, /dev, user namespace, cgroup or filter, and ends with its owner.
class BareContainer {
 public:
  BareContainer(const Path& folder, int number, const std::vector<std::string>& argv);
  BareContainer(const BareContainer&) = delete;
  BareContainer& operator=(const BareContainer&) = delete;
  ~BareContainer();

  // Throws unless it succeeds.
  void Wait();
  void Kill();

 private:
  Path scratch_;
  std::optional<Child> process_;
};

// `true` under "crun", "runc" or "podman", `count` times. Throws if that is absent or fails.
Timings TimeEngine(const Path& folder, const std::string& engine, int count);

}  // namespace dsec
