// libgit2's start-up, errors and objects, for the files that use it.

#pragma once

#include <memory>

#include <git2.h>

#include "base/file.h"

namespace dsec {

// Before any other call.
void StartGit();

// Throws kInvalid if `result` is libgit2's for a failure.
void RequireGit(int result);

// Calls one of libgit2's constructors, and owns what it makes.
template <class T, class... Parameters, class... Arguments>
std::unique_ptr<T, void (*)(T*)> MakeGit(void (*release)(T*), int (*make)(T**, Parameters...),
                                         Arguments... arguments) {
  T* made = nullptr;
  RequireGit(make(&made, arguments...));
  return {made, release};
}

inline auto OpenGitRepository(const Path& path) {
  return MakeGit(git_repository_free, git_repository_open, path.c_str());
}

}  // namespace dsec
