// The guest's side of file transfers. Paths are absolute, and every one of them may be a trap.

#pragma once

#include <string>

#include "backends/guest/account.h"
#include "base/fd.h"
#include "sdk/files.h"

namespace dsec::guest {

// Opens nothing but an ordinary file: no FIFO to hang on, and nothing of /proc, where the guest
// would have its own memory and channel within reach.
Fd OpenRegular(const std::string& path, int flags);

// Creates `path` and its parents if absent, and gives the last to `owner`.
void EnsureWorkdir(const std::string& path, const Account& owner);

void Put(const PutRequest& request);
FilePiece Get(const GetRequest& request);
FileInfo Describe(const std::string& path);

}  // namespace dsec::guest
