// What the guest types into a session's shell, which is bash where the image has it, and else sh.

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dsec::guest {

// `shell` is the runtime's, or empty.
std::vector<std::string> SessionArgv(const std::vector<std::string>& shell);

// The first line for a new shell. With `restore`, it reads its state from kScriptFd.
std::string SessionPrologue(bool restore);

// Runs `script` and reports its status on kReportFd.
std::string SessionLine(std::string_view script);

// Prints a script that gives a new shell this one's folder, variables, functions and options.
std::string SaveStateLine();

}  // namespace dsec::guest
