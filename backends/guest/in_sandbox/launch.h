// Starts one process inside the sandbox, with its user, limits and standard streams. The guest's
// CommandTable uses it for commands and for session shells.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/guest/files/user_account.h"
#include "backends/guest/in_sandbox/command_process_tag.h"
#include "backends/guest/in_sandbox/warm_python.h"
#include "base/os/fd.h"
#include "sdk/api/command.h"

namespace dsec::guest {

// A launched process reads `CommandLaunchPlan::script` from the first file descriptor. A session's
// shell writes the exit status of each command to the second.
inline constexpr int kScriptFd = 7;
inline constexpr int kStatusFd = 9;

struct CommandLaunchPlan {
  std::vector<std::string> argv;
  Variables env;
  std::string workdir;
  UserAccount account;
  CommandProcessTag process_tag;
  // stdin is a pipe if `with_input_pipe` is set, else a regular file that contains `input_file`, or
  // /dev/null if that is empty.
  bool with_input_pipe = false;
  std::string_view input_file;
  bool with_status_pipe = false;
  bool merge_output = false;
  bool use_sched_idle = false;
  std::optional<Bytes> stack;  // The soft RLIMIT_STACK. The default is the guest's own.
  std::optional<WindowSize> terminal;
  std::optional<std::string> script;
  // If `invocation` is set, Launch first tries to fork the process from this warm interpreter.
  const WarmPython* python = nullptr;
  std::optional<WarmPython::Invocation> invocation;
};

// The pid, and the guest's ends of the process's pipes or terminal, all non-blocking.
struct LaunchedProcess {
  pid_t pid = 0;
  Fd input;
  Fd out;
  Fd err;
  Fd status_pipe;
};

// The default environment variables of every command.
Variables EnvironmentOf(const GuestConfig& settings, const UserAccount& account);

// The largest stack limit that works in a sandbox with this much memory.
Bytes LargestStack(Bytes memory);

// Throws kNotFound if there is no such program, and other errors if it cannot run.
LaunchedProcess Launch(const CommandLaunchPlan& plan);

}  // namespace dsec::guest
