// The requests and replies that run commands in a sandbox, shared by the client, the node and the
// guest.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/codec/fields.h"
#include "base/units.h"
#include "sdk/api/incident.h"
#include "sdk/api/runtime.h"

namespace dsec {

inline constexpr Bytes kLargestOutputLimit = MiB(16);

struct Command {
  // Either a program and its arguments, or a script for the runtime's shell.
  std::vector<std::string> argv;
  std::optional<std::string> script;
  // Scripts with the same session name share a shell, so `cd` and variables persist. If a script
  // exits the shell or times out, the next script gets a new shell. A script in a session cannot
  // set env, workdir, user or input.
  std::string session;
  Variables env;
  std::string workdir;  // Relative to the sandbox's working directory.
  std::string user;
  // Standard input, as a regular file that the command can seek in and map; /dev/null if empty. An
  // attached command gets a pipe instead.
  std::string input;
  // At the timeout, every process that the command started is killed. It counts only the time in
  // which the command could run, and not time spent waiting for a core or for the node.
  std::optional<Duration> timeout;
  // Applies to stdout and stderr separately. Of longer output, the head and the tail are kept.
  Bytes output_limit = MiB(1);
  // Kill the processes that the command started when the command itself ends.
  bool kill_children = false;
  // Send standard error to standard output, so that their order is kept.
  bool merge_output = false;
  // Let the stack grow up to the sandbox's memory limit, as programming contest judges do.
  bool large_stack = false;
  // If not 0, the sandbox's tag from this command on. Snapshots and incidents report the tag under
  // which each thing happened. The runner uses the number of the agent's step.
  int tag = 0;

  // The command as a user would type it in a shell.
  [[nodiscard]] std::string Describe() const;

  static void Fields(auto& self, auto&& field) {
    field("argv", self.argv);
    field("script", self.script);
    field("session", self.session);
    field("env", self.env);
    field("workdir", self.workdir);
    field("user", self.user);
    field("stdin", Base64Field{self.input});
    field("timeout", self.timeout);
    field("output_limit", self.output_limit);
    field("kill_children", self.kill_children);
    field("merge_output", self.merge_output);
    field("large_stack", self.large_stack);
    field("tag", self.tag);
  }
};

struct Output {
  std::string head;
  uint64_t omitted = 0;  // Bytes dropped between head and tail. If none were, all is in `head`.
  std::string tail;

  // Head and tail, with a line between them that says how much is missing.
  [[nodiscard]] std::string Text() const;

  static void Fields(auto& self, auto&& field) {
    field("head", Base64Field{self.head});
    field("omitted", self.omitted);
    field("tail", Base64Field{self.tail});
  }
};

enum class Exit : uint8_t { kReturned, kSignaled, kTimedOut, kOutOfMemory, kNotStarted };
constexpr auto Names(Exit /*unused*/) {
  return std::array{"returned", "signaled", "timed_out", "out_of_memory", "not_started"};
}

struct Usage {
  Duration wall{};  // The time that the command took, without `starved` and without pauses.
  Duration cpu{};   // Zero in a session, where it cannot be measured.
  // The time that its timeout did not count, because it waited for a core or for the node. It is
  // measured only for a command that has a timeout.
  Duration starved{};

  static void Fields(auto& self, auto&& field) {
    field("wall", self.wall);
    field("cpu", self.cpu);
    field("starved", self.starved);
  }
};

struct ExecResult {
  static constexpr int kTimedOut = 124;
  static constexpr int kCannotRun = 126;
  static constexpr int kNoSuchProgram = 127;

  Exit exit = Exit::kReturned;
  int code = 0;  // As in a shell: the exit status, 128 plus the signal, or a constant above.
  Output out;
  Output err;
  Usage usage;
  bool session_ended = false;  // The session's shell exited, so its next command gets a new one.
  std::vector<Incident> incidents;  // The incidents since the sandbox's previous result.

  [[nodiscard]] bool ok() const { return exit == Exit::kReturned && code == 0; }

  // "exit code 3", "timed out".
  [[nodiscard]] std::string Describe() const;

  static void Fields(auto& self, auto&& field) {
    field("exit", self.exit);
    field("code", self.code);
    field("stdout", self.out);
    field("stderr", self.err);
    field("usage", self.usage);
    field("session_ended", self.session_ended);
    field("incidents", self.incidents);
  }
};

// The processes that run in a sandbox, except idle shells.
struct ProcessList {
  std::vector<std::string> names;

  static void Fields(auto& self, auto&& field) { field("names", self.names); }
};

struct WindowSize {
  uint16_t rows = 24;
  uint16_t columns = 80;

  static void Fields(auto& self, auto&& field) {
    field("rows", self.rows);
    field("columns", self.columns);
  }
};

// Starts a command that keeps running after the request has returned.
struct StartRequest {
  Command command;
  // Keep stdin open for Send. If nobody reads the output, block the command instead of dropping it.
  bool attach = false;
  // Attach through a terminal. All output is then standard output.
  std::optional<WindowSize> terminal;
  // Lets several clients read the output, each under a name of its choice. This is the name of the
  // first. The command waits for its slowest reader. Without readers, it runs on, and the latest
  // output is kept for the next reader. Once the process has exited, its children have another
  // second to finish their output.
  std::string reader;

  static void Fields(auto& self, auto&& field) {
    field("command", self.command);
    field("attach", self.attach);
    field("terminal", self.terminal);
    field("reader", self.reader);
  }
};

struct Started {
  int64_t process = 0;
  int pid = 0;  // In the sandbox. It is 0 if the command could not start.

  static void Fields(auto& self, auto&& field) {
    field("process", self.process);
    field("pid", self.pid);
  }
};

// A command that was started with a `reader`.
struct StartedCommand {
  int64_t process = 0;
  int pid = 0;
  std::vector<std::string> argv;
  Variables env;
  std::string workdir;
  bool has_input = false;  // Whether it was started with `attach` or a terminal.
  bool has_terminal = false;
  bool ended = false;  // If so, no reader has confirmed the result yet.

  static void Fields(auto& self, auto&& field) {
    field("process", self.process);
    field("pid", self.pid);
    field("argv", self.argv);
    field("env", self.env);
    field("workdir", self.workdir);
    field("has_input", self.has_input);
    field("has_terminal", self.has_terminal);
    field("ended", self.ended);
  }
};

struct StartedCommandList {
  std::vector<StartedCommand> commands;

  static void Fields(auto& self, auto&& field) { field("commands", self.commands); }
};

// One reader's position in the output of a command that was started with a `reader`. A reader that
// sends no request for over a minute no longer holds the command up.
struct OutputReader {
  std::string name;
  // The `offset` of the previous reply, which confirms that reply. Without it, the reader starts
  // with the output that no reader has confirmed.
  std::optional<uint64_t> offset;
  bool leave = false;  // Removes the reader, and returns no output.

  static void Fields(auto& self, auto&& field) {
    field("name", self.name);
    field("offset", self.offset);
    field("leave", self.leave);
  }
};

struct ReceiveRequest {
  int64_t process = 0;
  Duration wait = 20s;                 // How long to wait for output, or for the process to end.
  std::optional<OutputReader> reader;  // With this, the request does not resume a paused sandbox.

  static void Fields(auto& self, auto&& field) {
    field("process", self.process);
    field("wait", self.wait);
    field("reader", self.reader);
  }
};

// The output since the previous request. If `ended` is set, the rest of `result` is filled in too,
// and the process number is no longer valid.
struct Received {
  bool ended = false;
  ExecResult result;
  std::optional<uint64_t> offset;  // For an OutputReader.

  static void Fields(auto& self, auto&& field) {
    field("ended", self.ended);
    field("result", self.result);
    field("offset", self.offset);
  }
};

struct SendRequest {
  int64_t process = 0;
  std::string input;
  bool close_input = false;
  std::optional<int> signal;  // Sent to the process group.
  std::optional<WindowSize> resize;

  static void Fields(auto& self, auto&& field) {
    field("process", self.process);
    field("stdin", Base64Field{self.input});
    field("close_stdin", self.close_input);
    field("signal", self.signal);
    field("resize", self.resize);
  }
};

}  // namespace dsec
