// Files and folders by path.

#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/units.h"

namespace dsec {

using Path = std::filesystem::path;

// For our own files: any failure is ours.
Fd Open(const Path& path, int flags, mode_t mode = 0600);
std::string ReadFile(const Path& path, Bytes limit = GiB(1));
std::optional<std::string> ReadFileIfPresent(const Path& path, Bytes limit = GiB(1));
void WriteFile(const Path& path, std::string_view content, mode_t mode = 0644);
void MakeFolders(const Path& path, mode_t mode = 0700);

// For a file that the user named: a wrong path is bad input.
Fd OpenInput(const Path& path);

// openat2 with `resolve` flags. The result is empty, with errno set, on failure.
Fd TryOpenAt(int folder, const std::string& path, int flags, uint64_t resolve, mode_t mode = 0);
// The same for a path in a tree that someone else controls: it crosses no link and no mount.
Fd TryOpenBeneath(int folder, const std::string& path, int flags, mode_t mode = 0);

struct stat Stat(int fd);

// A path that reaches what `fd` holds, for calls that take no descriptor.
std::string PathOf(int fd);

// The names in a folder, sorted, without "." and "..". Throws kTooLarge past `most`.
std::vector<std::string> ListFolder(int folder, size_t most = SIZE_MAX);
// Empty if there is no such folder.
std::vector<std::string> ListFolder(const Path& folder);

// Removes a file or a tree of any depth. It follows no link and stops at mount points.
void RemoveTree(const Path& path);

}  // namespace dsec
