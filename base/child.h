// Processes on the host, known by pidfd: a stored pid may come to name another process.

#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/stream.h"

namespace dsec {

using Environment = std::map<std::string, std::string>;

Environment CurrentEnvironment();
// Empty if unset.
std::string Getenv(const char* name);

// Throws kUnsupported, naming `package`, if there is no such program on the PATH.
Path FindProgram(const std::string& name, const std::string& package);

struct Program {
  std::vector<std::string> argv;
  // What to execute, if not argv[0] from the PATH.
  Path file;
  std::optional<Environment> environment;
  // What the child gets as descriptor 0, 1, 2 and so on. -1 is /dev/null. All others are closed.
  std::vector<int> fds = {-1, -1, -1};
};

struct Termination {
  bool signaled = false;
  int code = 0;  // The exit status, or the signal.

  [[nodiscard]] bool ok() const { return !signaled && code == 0; }
  // As a shell reports it.
  [[nodiscard]] int status() const { return signaled ? 128 + code : code; }
};

// A child process, killed and reaped with its owner.
class Child {
 public:
  // Starts `program` in a process group of its own.
  explicit Child(const Program& program);
  // Owns a child that was started for us.
  Child(pid_t pid, Fd pidfd) : pid_(pid), pidfd_(std::make_unique<Stream>(std::move(pidfd))) {}
  Child(Child&&) noexcept = default;
  Child& operator=(Child&&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] int pidfd() const { return pidfd_->fd(); }
  void Signal(int signal);
  // Empty if the child still runs at `deadline`.
  std::optional<Termination> WaitUntil(Deadline deadline);
  Termination Wait() { return WaitUntil(kNever).value(); }

 private:
  pid_t pid_ = 0;
  std::unique_ptr<Stream> pidfd_;
  std::optional<Termination> termination_;
};

struct ProgramResult {
  Termination termination;
  std::string output;  // Standard error, and output unless that was given: the last MiB or more.
};

// Runs `program` to its end. If cancelled, it gives the program a moment to clean up.
ProgramResult RunProgram(Program program);

// Lifts the soft limit on open files to the hard one, and returns it.
uint64_t RaiseOpenFileLimit();
int UsableCores();

}  // namespace dsec
