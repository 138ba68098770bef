// A process that the guest started, with its streams and the command that it is running. The
// guest's CommandTable owns these. An ordinary process runs one command. A session's shell runs one
// command after another, and reports the exit status of each.

#pragma once

#include <poll.h>
#include <sys/resource.h>

#include <optional>
#include <string>
#include <vector>

#include "backends/guest/in_sandbox/launch.h"
#include "backends/guest/in_sandbox/shared_output.h"
#include "backends/timing/pausable_clock.h"
#include "base/error.h"
#include "sdk/api/output_buffer.h"

namespace dsec::guest {

// What the guest knows about a command before it launches it.
struct CommandTagAndTiming {
  CommandProcessTag process_tag;
  TimeoutId timeout = 0;
  Deadline requested;  // When the request arrived, by the guest's clock.
};

class GuestProcess {
 public:
  // What happens when the output buffer is full: kDrop discards output, and kWait blocks the
  // process until the node has taken some.
  enum class WhenFull : uint8_t { kDrop, kWait };

  GuestProcess(LaunchedProcess launched, const PausableClock& clock)
      : io_(std::move(launched)), clock_(clock) {}

  void Begin(const Command& command, const CommandTagAndTiming& context,
             WhenFull when_full = WhenFull::kDrop);
  // Keeps the output of the command that has just begun for several readers.
  void ShareOutput(StartedCommand description, const std::string& first_reader);
  // Ends a command that could not be launched, with `error` on its stderr.
  void FailToStart(const Error& error);

  // Throws kTooLarge if the process has left too much earlier input unread.
  void QueueInput(std::string_view input);
  void CloseInput() { close_input_ = true; }
  void Signal(int signal) const;
  void Resize(WindowSize size) const;
  // Ends the command as timed out, if it has this timeout.
  void TimeOut(TimeoutId timeout);

  // For the event loop, which polls what Watch adds until `deadline`, and then calls Pump.
  void Watch(std::vector<pollfd>& fds) const;
  [[nodiscard]] Deadline deadline() const;
  void Pump();
  void OnReaped(int status, const rusage& usage);

  // Returns the output since the last call, and the result too if the command has ended.
  Received Take();

  // These are for a command whose output is shared. MoveReader handles a request's confirmation,
  // and returns the offset from which that reader goes on.
  uint64_t MoveReader(const OutputReader& reader);
  [[nodiscard]] bool HasOutputFrom(uint64_t offset) const;
  [[nodiscard]] Received ReadFrom(uint64_t offset) const;
  // Empty unless the output is shared.
  [[nodiscard]] std::optional<StartedCommand> Describe() const;
  [[nodiscard]] bool is_shared() const { return current_ && current_->shared; }
  // Whether the command has ended while it has no reader.
  [[nodiscard]] bool is_abandoned() const {
    return is_shared() && current_->ended && !current_->shared->has_readers();
  }
  void ForgetCommand() { current_.reset(); }

  [[nodiscard]] pid_t pid() const { return io_.pid; }  // 0 once it has exited.
  [[nodiscard]] bool has_command() const { return current_.has_value(); }
  [[nodiscard]] bool has_output() const {
    return current_ && current_->out.size() + current_->err.size() > 0;
  }
  [[nodiscard]] bool ended() const { return current_ && current_->ended; }
  [[nodiscard]] bool is_input_sent() const { return unsent_.empty(); }
  // True once the process has exited, its result was taken and its output pipes have closed. Until
  // then, the output of its remaining children is read and discarded.
  [[nodiscard]] bool is_finished() const {
    return io_.pid == 0 && !current_ && !io_.out && !io_.err;
  }

 private:
  struct CurrentCommand {
    CommandTagAndTiming context;
    Deadline started;
    Deadline deadline = kNever;  // Set once the node has reported its timeout.
    WhenFull when_full;
    bool kill_children;
    bool in_session;
    OutputBuffer out;
    OutputBuffer err;
    ExecResult result;
    bool ended = false;
    std::optional<SharedOutput> shared;  // If set, it takes the place of `out` and `err`.
    StartedCommand description;
    // The process has exited with this status, but its children may write until `deadline`.
    std::optional<int> awaits_children;
  };

  [[nodiscard]] bool is_output_full() const;
  void PumpInput();
  bool PumpOutput();
  void PumpStatusPipe();
  void KillIfOverdue();
  void EndIfChildrenAreDone();
  void End(Exit exit, int code);

  LaunchedProcess io_;
  const PausableClock& clock_;
  std::string unsent_;
  size_t sent_ = 0;
  bool close_input_ = false;
  std::optional<CurrentCommand> current_;
};

}  // namespace dsec::guest
