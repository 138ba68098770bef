// Searches images for what an agent should not find there.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "envspec/store/store.h"

namespace dsec {

// A text that gives a task away.
struct Secret {
  int64_t task = 0;
  std::string what;  // "the solution"
  std::string text;
  std::string known;  // Lines that are in here too, as in the prompt, prove nothing.
  // If the text is for a file that the agent rightly has a version of: that file's path.
  std::string path;
};

// By task; those of all tasks are under -1.
using Leaks = std::multimap<int64_t, std::string>;

// Looks for the secrets, and for commits beyond a repository's HEAD, in every layer of `image`,
// even where a later one covers them. Blocks.
Leaks FindLeaks(Store& store, const Digest& image, const std::vector<Secret>& secrets);

// The same in files that are given by path and content.
Leaks FindLeaks(const std::map<std::string, std::string>& files,
                const std::vector<Secret>& secrets);

}  // namespace dsec
