// Detects deleted files that a container keeps on the disk, and that MeasureDiskUsage cannot find.
// The node looks for them when the host's disk is nearly full.

#pragma once

#include "base/os/file.h"

namespace dsec::backend {

// Whether a process in `proc` may hold a deleted file other than by a file descriptor of its first
// thread: in a memory mapping, as its program, in another thread's own table of file descriptors,
// or in a message on a Unix socket. Linux does not show the size of most of these. The processes
// should be frozen, which also interrupts any system call that holds such a file. Blocks.
bool MayHoldUnmeasuredFiles(const Path& proc);

}  // namespace dsec::backend
