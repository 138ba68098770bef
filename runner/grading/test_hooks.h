// Files that a test framework or an interpreter loads by itself, and that so could decide a run.

#pragma once

#include <string>
#include <vector>

#include "runner/grading/verifier.h"
#include "sdk/review.h"

namespace dsec {

inline constexpr size_t kMostTestHooks = 200;  // Each is tried on every change.

struct TestHook {
  std::string path;
  const ChangedFile* file;
  bool shadows_tool = false;
};

// The names of files that hold pytest's settings among others. A review must give their diffs
// whole.
std::vector<std::string> SharedSettingsFiles();

// Those among the changes, in order, but for any that a glob in `keep` names by its file name.
std::vector<TestHook> FindTestHooks(const Review& review, const Verifier& verifier);

}  // namespace dsec
