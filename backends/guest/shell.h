// What the guest types into a session's shell, which is bash where the image has it, and else sh.

#pragma once

#include <string>
#include <vector>

#include "sdk/command.h"

namespace dsec::guest {

// `shell` is the runtime's, or empty.
std::vector<std::string> SessionArgv(const std::vector<std::string>& shell);

// The first line for a new shell. With `restore`, it reads its state from kScriptFd.
std::string SessionPrologue(bool restore);

// Runs its script and reports its status on kReportFd.
std::string SessionLine(const Command& command);

// Prints a script that gives a new shell this one's folders, variables, functions, limits, traps
// and options. It fails if the shell has opened or redirected a descriptor.
std::string SaveStateLine();

}  // namespace dsec::guest
