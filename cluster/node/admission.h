// The host is a budget too. This decides whether it has room for one more sandbox.

#pragma once

#include <cstdint>

#include "base/file.h"

namespace dsec {

// Free disk that sandboxes may not take, so that the job database can always be written.
inline constexpr Bytes kDiskReserve = MiB(256);

struct HostState {
  uint64_t sandboxes = 0;
  uint64_t descriptor_limit = 0;
  uint64_t tasks = 0;  // Processes and threads, of the whole host.
  uint64_t pid_limit = 0;
  Bytes memory_available;
  Bytes memory_total;
  Bytes disk_free;
};

// Fills in all but `sandboxes`. `scratch` is where sandboxes write.
HostState MeasureHost(const Path& scratch);
Bytes FreeDisk(const Path& folder);

// Throws kBusy, naming what has run short.
void Admit(const HostState& host);

// How many connections to the outside all sandboxes together may have.
int MostConnections(uint64_t descriptor_limit);

}  // namespace dsec
