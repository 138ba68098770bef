// Git repositories as layer content, through libgit2. All of it blocks.

#pragma once

#include <string>

#include "envspec/spec.h"

namespace dsec {

struct GitCommit {
  Path repository;  // The source itself, or its mirror.
  std::string id;
};

// A remote repository is mirrored beneath `mirrors`, and fetched unless the revision is a commit
// id that the mirror already has.
GitCommit ResolveCommit(const GitSource& source, const Path& mirrors);

// A fresh clone in `scratch` that holds only what is reachable from the commit: no later commit,
// tag, reflog, remote or stray object. Every file has the commit's time.
Tree CheckOut(const GitCommit& commit, const Path& scratch);

}  // namespace dsec
