// The pages in which a clone's memory differs from its prototype's.
//
// QEMU itself could only save all of a private mapping, and would then restore it as its own, no
// longer shared with the other clones. The file is a series of runs: an offset and a size, 64 bits
// each, and that many bytes. All of this blocks, and needs the machine to stand still.

#pragma once

#include <sys/types.h>

#include "base/file.h"

namespace dsec::backend {

// Memory of another process.
struct Mapping {
  pid_t pid = 0;
  uint64_t address = 0;
  Bytes size;
};

// Those that are not simply pages of the mapped file.
void SavePrivatePages(const Mapping& mapping, const Path& file);
void RestorePrivatePages(const Mapping& mapping, const Path& file);

// Holes stay holes, and `to` keeps its inode.
void CopySparsely(const Path& from, const Path& to);

}  // namespace dsec::backend
