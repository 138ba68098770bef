// Compares one sandbox's use of the disk with its limit, and decides whose fault a lack of space
// is. SandboxAccessController owns one, and DiskGuard (cluster/node/disk_guard.h) acts on it.

#pragma once

#include "backends/backend.h"
#include "cluster/disk_full_monitor.h"

namespace dsec::cluster {

class SandboxDiskLimit {
 public:
  SandboxDiskLimit(DiskFullMonitor& host, Bytes limit) : host_(host), limit_(limit) {}

  // Returns the error with which the sandbox must end, if it is over its limit.
  std::optional<Error> Measure(backend::Sandbox& sandbox);
  // Decides on a call of fallocate(2), which could otherwise fill the disk between two
  // measurements.
  bool MayAllocate(backend::Sandbox& sandbox, Bytes size);
  // Whether the host's disk was full, or had no room for an allocation within the sandbox's limit.
  bool HasHostLackedSpaceSince(Deadline start);
  // Returns the error with which the sandbox ends because the host lacks space: kCrashed if it is
  // over its limit, and otherwise kLost. It may kill the sandbox to find that out.
  Error DiagnoseLackOfSpace(backend::Sandbox& sandbox);

  // At the last measurement.
  [[nodiscard]] Bytes used() const { return used_; }

 private:
  [[nodiscard]] Error OverLimitError() const;

  DiskFullMonitor& host_;
  Bytes limit_;
  Bytes used_;
  Bytes allocated_since_measurement_;
  std::optional<Deadline> last_refusal_by_host_;
};

}  // namespace dsec::cluster
