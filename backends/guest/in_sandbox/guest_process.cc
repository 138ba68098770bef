#include "backends/guest/in_sandbox/guest_process.h"

#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.h"
#include "base/text.h"

namespace dsec::guest {
namespace {

constexpr size_t kReadSize = KiB(32).count;
// Enough reads to empty the largest pipe, but finite, since a background process may keep writing.
constexpr int kFinalReads = 40;
constexpr size_t kMostBufferedOutput = KiB(256).count;
constexpr size_t kMostUnreadInput = MiB(16).count;
constexpr Duration kLongestWaitForChildrensOutput = 1s;

// Closes `fd` at end of file. A terminal reports that with EIO, once its other side has closed.
std::string_view ReadSome(Fd& fd, std::span<char> buffer) {
  if (!fd) return {};
  const ssize_t count = read(fd.get(), buffer.data(), buffer.size());
  if (count > 0) return {buffer.data(), static_cast<size_t>(count)};
  if (count == 0 || errno != EAGAIN) fd.Close();
  return {};
}

}  // namespace

void GuestProcess::Begin(const Command& command, const CommandTagAndTiming& context,
                         WhenFull when_full) {
  const Bytes limit = when_full == WhenFull::kWait ? kLargestOutputLimit : command.output_limit;
  current_ = CurrentCommand{.context = context,
                            .started = clock_.Now(),
                            .when_full = when_full,
                            .kill_children = command.kill_children,
                            .in_session = !command.session.empty(),
                            .out = OutputBuffer(limit),
                            .err = OutputBuffer(limit)};
}

void GuestProcess::ShareOutput(StartedCommand description, const std::string& first_reader) {
  current_->description = std::move(description);
  current_->shared.emplace().MoveReader({.name = first_reader}, clock_.Now());
}

void GuestProcess::FailToStart(const Error& error) {
  if (current_) current_->err.Append("dsec: " + error.message() + "\n");
  End(Exit::kNotStarted,
      error.code() == Code::kNotFound ? ExecResult::kNoSuchProgram : ExecResult::kCannotRun);
}

void GuestProcess::QueueInput(std::string_view input) {
  if (!input.empty() && unsent_.size() - sent_ >= kMostUnreadInput) {
    throw Error(Code::kTooLarge, "the command has not read the input that it was sent earlier");
  }
  unsent_ += input;
}

void GuestProcess::Signal(int signal) const {
  if (io_.pid == 0) return;
  // Some children, such as those of timeout(1), are in another process group.
  if (signal == SIGKILL && is_shared()) current_->context.process_tag.KillTagged(io_.pid);
  kill(-io_.pid, signal);
}

void GuestProcess::Resize(WindowSize size) const {
  const winsize window{.ws_row = size.rows, .ws_col = size.columns};
  ioctl(io_.out.get(), TIOCSWINSZ, &window);
}

// The node's timeout also ran while the guest launched the command, which may have meant waiting
// for a pool's interpreter. The command gets that time back. Usually no time is due, and the
// command is killed right here: under a fork bomb, the guest may not be scheduled again for a long
// time.
void GuestProcess::TimeOut(TimeoutId timeout) {
  if (!current_ || current_->context.timeout != timeout) return;
  current_->deadline =
      clock_.Now() + (current_->started - current_->context.requested) - kLaunchAllowance;
  KillIfOverdue();
}

bool GuestProcess::is_output_full() const {
  if (is_shared()) return !current_->ended && current_->shared->is_full();
  return current_ && !current_->ended && current_->when_full == WhenFull::kWait &&
         current_->out.size() + current_->err.size() >= kMostBufferedOutput;
}

void GuestProcess::Watch(std::vector<pollfd>& fds) const {
  const auto watch = [&](const Fd& fd, int16_t events) {
    if (fd) fds.push_back({.fd = fd.get(), .events = events});
  };
  if (!is_input_sent()) watch(io_.input, POLLOUT);
  watch(io_.status_pipe, POLLIN);
  if (is_output_full()) return;
  watch(io_.out, POLLIN);
  watch(io_.err, POLLIN);
}

Deadline GuestProcess::deadline() const {
  if (!current_ || current_->ended) return kNever;
  if (!is_shared() || !is_output_full()) return current_->deadline;
  return std::min(current_->deadline, current_->shared->next_reader_expiry());
}

void GuestProcess::Pump() {
  PumpInput();
  if (is_shared()) current_->shared->RemoveSilentReaders(clock_.Now());
  if (is_abandoned() && current_->shared->is_end_confirmed()) ForgetCommand();
  if (!is_output_full()) PumpOutput();
  PumpStatusPipe();
  KillIfOverdue();
  EndIfChildrenAreDone();
}

void GuestProcess::EndIfChildrenAreDone() {
  if (!current_ || current_->ended || !current_->awaits_children) return;
  // The children cannot write while a slow reader holds them up.
  if (is_output_full()) current_->deadline = clock_.Now() + kLongestWaitForChildrensOutput;
  if ((io_.out || io_.err) && clock_.Now() < current_->deadline) return;
  End(Exit::kReturned, *current_->awaits_children);
}

void GuestProcess::KillIfOverdue() {
  if (current_ && !current_->ended && clock_.Now() >= current_->deadline && io_.pid != 0) {
    current_->deadline = kNever;
    current_->result.exit = Exit::kTimedOut;
    current_->context.process_tag.KillTagged(io_.pid);
    kill(io_.pid, SIGKILL);
  }
}

void GuestProcess::PumpInput() {
  if (!is_input_sent()) {
    const ssize_t count = write(io_.input.get(), &unsent_[sent_], unsent_.size() - sent_);
    if (count < 0 && errno != EAGAIN) io_.input.Close();
    sent_ += static_cast<size_t>(std::max<ssize_t>(count, 0));
    if (!io_.input || sent_ == unsent_.size()) {
      std::string().swap(unsent_);
      sent_ = 0;
    }
  }
  if (is_input_sent() && close_input_) io_.input.Close();
}

bool GuestProcess::PumpOutput() {
  std::array<char, kReadSize> buffer;  // NOLINT(*-member-init): untouched pages cost no memory.
  const auto pump = [&](Fd& fd, OutputBuffer CurrentCommand::* sink) {
    const std::string_view bytes = ReadSome(fd, buffer);
    if (!current_ || current_->ended) return !bytes.empty();
    if (is_shared()) {
      current_->shared->Append(&fd == &io_.err ? OutputStream::kStderr : OutputStream::kStdout,
                               bytes);
    } else {
      ((*current_).*sink).Append(bytes);
    }
    return !bytes.empty();
  };
  const bool more_out = pump(io_.out, &CurrentCommand::out);
  return pump(io_.err, &CurrentCommand::err) || more_out;
}

void GuestProcess::PumpStatusPipe() {
  std::array<char, 64> buffer{};
  if (const auto code = ParseNumber<uint8_t>(ReadSome(io_.status_pipe, buffer))) {
    // After a timeout the shell is dying, and its death ends the command.
    if (current_ && current_->result.exit != Exit::kTimedOut) End(Exit::kReturned, *code);
  }
}

void GuestProcess::OnReaped(int status, const rusage& usage) {
  if (current_ && !current_->ended) {
    if (current_->kill_children) current_->context.process_tag.KillTagged(io_.pid);
    current_->result.session_ended = current_->in_session;
    current_->result.usage.cpu = CpuTimeOf(usage);
    if (current_->result.exit == Exit::kTimedOut) {
      End(Exit::kTimedOut, ExecResult::kTimedOut);
    } else if (WIFSIGNALED(status)) {
      End(Exit::kSignaled, 128 + WTERMSIG(status));
    } else if (is_shared() && !current_->description.has_terminal) {
      // E2B's clients expect the output of a child such as the tee in `exec > >(tee log)`.
      current_->awaits_children = WEXITSTATUS(status);
      current_->deadline = clock_.Now() + kLongestWaitForChildrensOutput;
    } else {
      End(Exit::kReturned, WEXITSTATUS(status));
    }
  }
  io_.pid = 0;
  io_.input.Close();
  io_.status_pipe.Close();
}

// A command ends when its process exits, not when its pipes close: `server &` keeps them open.
void GuestProcess::End(Exit exit, int code) {
  if (!current_ || current_->ended) return;
  for (int reads = 0; reads < kFinalReads && PumpOutput();) ++reads;
  current_->result.exit = exit;
  current_->result.code = code;
  current_->result.usage.wall = clock_.Now() - current_->started;
  current_->ended = true;
  if (is_shared()) current_->shared->End();
}

Received GuestProcess::Take() {
  if (!current_) throw Error(Code::kNotFound, "the process has ended");
  Received received{.ended = current_->ended};
  if (received.ended) received.result = current_->result;
  received.result.out = current_->out.Take();
  received.result.err = current_->err.Take();
  if (received.ended) current_.reset();
  return received;
}

uint64_t GuestProcess::MoveReader(const OutputReader& reader) {
  return current_->shared->MoveReader(reader, clock_.Now());
}

bool GuestProcess::HasOutputFrom(uint64_t offset) const {
  return !is_shared() || current_->ended || current_->shared->end_offset() > offset;
}

Received GuestProcess::ReadFrom(uint64_t offset) const {
  if (!is_shared()) throw Error(Code::kNotFound, "the process has ended");
  Received received{.ended = current_->ended, .offset = current_->shared->end_offset()};
  if (received.ended) received.result = current_->result;
  current_->shared->Read(offset, received.result);
  return received;
}

std::optional<StartedCommand> GuestProcess::Describe() const {
  if (!is_shared()) return std::nullopt;
  StartedCommand description = current_->description;
  description.ended = current_->ended;
  return description;
}

}  // namespace dsec::guest
