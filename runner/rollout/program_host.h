#pragma once

#include "runner/rollout/agent_sandbox.h"

namespace dsec {

// Runs `run`, which waits for a program in `sandbox`, while `serve` answers what that asks of the
// relay. Its recorded calls are the rollout's steps; returns how many there are.
int HostProgram(const Sandbox& sandbox, RolloutLog& log, const ServeCall& serve,
                const std::function<void()>& run);

}  // namespace dsec
