// The disks of full VMs, as layers (machine_layers.h).

#pragma once

#include "envspec/store/tree.h"

namespace dsec {

// The layer for a qcow2 or raw disk. Its content lives in `scratch`.
Tree ConvertDisk(const Path& disk, const Path& scratch);

// Throws kInvalid unless `disk` is a qcow2 file that refers to no other: QEMU would show that file
// of the host to the guest. Blocks.
void RequireWholeDisk(const Entry& disk);

}  // namespace dsec
