#pragma once

#include <string>
#include <vector>

#include "envspec/store/tree.h"

namespace dsec {

// The commits, each as its id and subject, that the repository `git_folder` in `files` holds beyond
// its HEAD: those that are not its ancestors and not older, whether or not anything names them.
// Blocks, and writes a copy of the repository into `scratch`.
std::vector<std::string> LaterCommits(const Tree& files, const std::string& git_folder,
                                      const Path& scratch);

}  // namespace dsec
