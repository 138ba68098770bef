#pragma once

#include <optional>
#include <string>

#include "sdk/client.h"

namespace dsec {

// The program that `command`, or its shell, did not find, unless the agent could have put it where
// it was looked for. A missing `pytest` is no verdict on the agent; a missing `./solution` is one.
std::optional<std::string> MissingTool(const Sandbox& sandbox, const Command& command,
                                       const ExecResult& result,
                                       const std::vector<std::string>& kept);

}  // namespace dsec
