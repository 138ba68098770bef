#pragma once

#include <functional>

#include "runner/runner.h"

namespace dsec {

// What `run`, `resume` and `regrade` share: runs the job that `obtain` gives, with its progress on
// show, prints how it went, and returns the exit code that its gate decides.
int Drive(Jobs& jobs, const Manifest& manifest, bool json,
          const std::function<OwnedJob(const Client&, const Notify&)>& obtain);

}  // namespace dsec
