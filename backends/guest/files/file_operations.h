// File operations that the guest carries out for the node. Paths are absolute. The sandbox's
// commands control the filesystem, so any path may lead to a symlink, a FIFO or a device.

#pragma once

#include <string>

#include "backends/guest/files/user_account.h"
#include "base/os/fd.h"
#include "sdk/api/files.h"

namespace dsec::guest {

// Opens only a regular file. A FIFO could block the guest, and a file in /proc could expose the
// guest's own memory or its channel.
Fd OpenRegular(const std::string& path, int flags);

// Creates the folder `path` and its parents if they are missing. A new `path` belongs to `owner`.
void EnsureWorkdir(const std::string& path, const UserAccount& owner);

void CreateOrWritePath(const PutRequest& request);
FilePiece ReadFilePiece(const GetRequest& request);
FileInfo StatPath(const std::string& path);
FileList ListFiles(const ListFilesRequest& request);
void MovePath(const std::string& source, const std::string& destination);
void RemovePath(const std::string& path);

// Opens a folder for reading, through any symlinks except those of /proc that lead to open files.
Fd OpenFolder(const std::string& path);

}  // namespace dsec::guest
