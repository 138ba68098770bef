// The running commands and shell sessions of one sandbox. The guest's request loop
// (guest_server.cc) starts and looks up commands here.

#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backends/guest/in_sandbox/guest_process.h"
#include "backends/guest/protocol/protocol.h"

namespace dsec::guest {

class CommandTable {
 public:
  using Handle = std::shared_ptr<GuestProcess>;

  // `python` may be null.
  CommandTable(GuestConfig settings, const PausableClock& clock, const WarmPython* python);

  // Returns the command's number. A command that cannot start does not throw: it ends at once, with
  // the failure as its result.
  int64_t Start(const StartRequest& request, TimeoutId timeout);
  void TimeOut(TimeoutId timeout);
  [[nodiscard]] Handle Find(int64_t number) const;

  // Tells each idle shell to print its state, and returns those shells by session name.
  std::map<std::string, Handle> RequestSessionStates(TimeoutId timeout);
  // The states of sessions that were restored and have not been used since.
  [[nodiscard]] const SessionStates& unused_session_states() const { return settings_.sessions; }
  // The names of all processes in the sandbox, except idle shells.
  [[nodiscard]] std::vector<std::string> Running() const;

  [[nodiscard]] StartedCommandList ListShared() const;

  [[nodiscard]] std::string Resolve(const std::string& path) const;
  [[nodiscard]] UserAccount AccountOf(const std::string& user) const;

  // For the event loop. Watch adds the file descriptors to poll, and returns the earliest deadline.
  // Pump reaps children and moves pending input and output.
  Deadline Watch(std::vector<pollfd>& fds) const;
  void Pump();

 private:
  [[nodiscard]] CommandLaunchPlan PlanFor(const Command& command) const;
  int64_t StartProcess(const StartRequest& request);
  int64_t StartInSession(const Command& command);
  int64_t StartShell(const std::string& session);
  int64_t Add(LaunchedProcess launched);
  void ForgetOldResults();
  void BeginCommand(TimeoutId timeout);

  GuestConfig settings_;
  const PausableClock& clock_;
  const WarmPython* python_;
  CommandTagAndTiming context_;  // Of the command that was started last.
  int64_t last_number_ = 0;
  std::map<int64_t, Handle> processes_;
  std::map<std::string, int64_t> shells_;
};

}  // namespace dsec::guest
