// Files that a test framework or an interpreter loads by itself, and that so could decide a run.

#pragma once

#include <string>
#include <vector>

#include "sdk/review.h"

namespace dsec {

struct TestHook {
  std::string path;
  const ChangedFile* file;
  bool shadows_tool = false;
};

// Those among the changes, in order, but for any that a glob in `keep` names by its file name.
std::vector<TestHook> FindTestHooks(const Review& review, const std::vector<std::string>& keep);

}  // namespace dsec
