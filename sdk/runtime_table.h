// The parts of TOML that specs and manifests share.

#pragma once

#include "base/toml.h"
#include "sdk/runtime.h"

namespace dsec {

// The [runtime] table of `document`, if it has one.
Runtime ParseRuntime(const Toml& document);

Network ParseNetwork(const Toml& value);
Variables ParseVariables(const Toml& table);

// An absolute path in a sandbox.
std::string ParseSandboxFolder(const Toml& value);

}  // namespace dsec
