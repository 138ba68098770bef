#include "backends/guest/in_sandbox/guest_server.h"

#include <malloc.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <list>

#include "backends/guest/files/file_operations.h"
#include "backends/guest/files/folder_watcher.h"
#include "backends/guest/in_sandbox/command_table.h"
#include "backends/guest/in_sandbox/numbered_items.h"
#include "backends/guest/in_sandbox/port_connection.h"
#include "backends/guest/in_sandbox/request_io.h"
#include "base/os/file.h"

namespace dsec::guest {
namespace {

// An answer that is sent once `ready` returns true or `deadline` has passed.
template <class Answer>
struct DeferredAnswer {
  std::function<bool()> ready;
  std::function<Answer()> answer;
  Deadline deadline = kNever;
};

class GuestServer {
 public:
  GuestServer(Fd channel, OptionalGuestComponents features)
      : channel_(std::move(channel)), child_ended_(WatchChildren()), features_(features) {}

  [[noreturn]] void Run() {
    const GuestRequest first = ReadRequest(channel_);
    RunOrReplyWithError(channel_, first.number, [&] {
      commands_ =
          std::make_unique<CommandTable>(Decode<GuestConfig>(first.body), clock_, features_.python);
      Finish(first.number, Nothing{});
    });
    while (commands_) {
      const bool asked = AwaitEvents();
      // Pump first, so that a request never sees a dead shell or output from before it arrived.
      commands_->Pump();
      watchers_.Pump();
      connections_.Pump();
      if (asked) Dispatch(ReadRequest(channel_));
      AnswerWhatIsReady();
    }
    _exit(1);
  }

 private:
  struct PendingRequest {
    uint64_t number;
    DeferredAnswer<std::string> deferred;
  };

  static Fd WatchChildren() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    Fd source(Check(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "watch for children"));
    // Block these signals instead of ignoring them, since commands would inherit SIG_IGN.
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    sigprocmask(SIG_SETMASK, &signals, nullptr);
    return source;
  }

  // Returns whether a request has come.
  bool AwaitEvents() {
    std::vector<pollfd> fds = {{.fd = channel_.get(), .events = POLLIN},
                               {.fd = child_ended_.get(), .events = POLLIN}};
    Deadline wake = commands_->Watch(fds);
    watchers_.Watch(fds);
    connections_.Watch(fds);
    for (const PendingRequest& waiting : waiting_) wake = std::min(wake, waiting.deferred.deadline);
    wake = clock_.RealTime(wake);
    const Duration left = std::max<Duration>(wake - Clock::now(), 0s);
    const timespec timeout{.tv_sec = left / 1s, .tv_nsec = (left % 1s).count()};
    if (ppoll(fds.data(), fds.size(), wake == kNever ? nullptr : &timeout, nullptr) < 0 &&
        errno != EINTR) {
      throw SystemError("wait");
    }
    if (signalfd_siginfo info{}; fds[1].revents != 0) {
      std::ignore = read(fds[1].fd, &info, sizeof(info));
    }
    return fds[0].revents != 0;
  }

  void Dispatch(const GuestRequest& request) {
    request_timeout_ = request.timeout;
    const auto serve_by = [&]<class Argument, class Answer>(
                              auto* server, GuestRpcMethod<Argument, Answer> call, auto handler) {
      if (call.verb != request.verb) return;
      RunOrReplyWithError(channel_, request.number, [&] {
        Finish(request.number, (server->*handler)(Decode<Argument>(request.body)));
      });
    };
    const auto serve = [&](auto call, auto handler) { serve_by(this, call, handler); };
    serve(kExec, &GuestServer::Exec);
    serve(kStart, &GuestServer::Start);
    serve(kReceive, &GuestServer::Receive);
    serve(kSend, &GuestServer::Send);
    serve(kRunning, &GuestServer::Running);
    serve(kPut, &GuestServer::PutFile);
    serve(kGet, &GuestServer::GetFile);
    serve(kStat, &GuestServer::StatFile);
    serve(kSaveSessions, &GuestServer::SaveSessions);
    serve(kSuspend, &GuestServer::Suspend);
    serve(kResume, &GuestServer::Resume);
    serve(kTimeOut, &GuestServer::TimeOut);
    serve(kCommands, &GuestServer::ListCommands);
    serve(kListFiles, &GuestServer::List);
    serve(kMove, &GuestServer::Move);
    serve(kRemove, &GuestServer::Remove);
    serve(kWatchFolder, &GuestServer::WatchFolder);
    serve(kWatchEvents, &GuestServer::TakeWatchEvents);
    serve(kOpenPort, &GuestServer::OpenPort);
    serve(kReadPort, &GuestServer::ReadPort);
    serve(kWritePort, &GuestServer::WritePort);
    serve(kClosePort, &GuestServer::ClosePort);
    if (features_.machine == nullptr) return;
    serve(kRefresh, &GuestServer::Refresh);
    serve_by(features_.machine, kReadFileClock, &VmRequestHandler::FileClock);
    serve_by(features_.machine, kListUpper, &VmRequestHandler::List);
    serve_by(features_.machine, kReadUpper, &VmRequestHandler::Read);
    serve_by(features_.machine, kForwardPorts, &VmRequestHandler::Forward);
    serve_by(features_.machine, kWatchDecoy, &VmRequestHandler::Watch);
    serve_by(features_.machine, kReportEvents, &VmRequestHandler::Report);
    if (features_.second_guest == nullptr) return;
    serve_by(features_.second_guest, kShareFiles, &VmSharedIsolation::ShareFiles);
    if (request.verb != kForkGuest.verb) return;
    RunOrReplyWithError(channel_, request.number, [&] { ForkGuest(request); });
  }

  // Only the second guest answers.
  void ForkGuest(const GuestRequest& request) {
    waiting_.clear();  // They came on the channel of the VM that this one is a copy of.
    if (Fd pipe = features_.second_guest->Fork(Decode<AssembleVmRootRequest>(request.body))) {
      channel_ = std::move(pipe);  // So this guest gets no request, and exits with the second.
      Resume({});
      return;
    }
    commands_.reset();
    Finish(request.number, Nothing{});
    RunGuest(std::move(channel_), features_);
  }

  template <class Answer>
  void Finish(uint64_t number, const Answer& answer) {
    SendAnswer(channel_, number, answer);
  }

  template <class Answer>
  void Finish(uint64_t number, const DeferredAnswer<Answer>& deferred) {
    const auto encoded = [answer = deferred.answer] { return Encode(answer()); };
    waiting_.push_back({number, {deferred.ready, encoded, deferred.deadline}});
  }

  void AnswerWhatIsReady() {
    waiting_.remove_if([&](const PendingRequest& waiting) {
      if (!waiting.deferred.ready() && clock_.Now() < waiting.deferred.deadline) return false;
      RunOrReplyWithError(channel_, waiting.number, [&] {
        WriteAll(channel_.get(), EncodeFrame(GuestReply{.number = waiting.number,
                                                        .body = waiting.deferred.answer()}));
      });
      return true;
    });
  }

  DeferredAnswer<ExecResult> Exec(Command command) {
    const auto process =
        commands_->Find(commands_->Start({.command = std::move(command)}, request_timeout_));
    return {.ready = [process] { return process->ended() || !process->has_command(); },
            .answer = [process] { return process->Take().result; }};
  }

  Started Start(const StartRequest& request) {
    const int64_t number = commands_->Start(request, request_timeout_);
    return {number, commands_->Find(number)->pid()};
  }

  Nothing TimeOut(TimeoutId timeout) {
    commands_->TimeOut(timeout);
    return {};
  }

  DeferredAnswer<Received> Receive(const ReceiveRequest& request) {
    const auto process = commands_->Find(request.process);
    if (process->is_shared()) return ReceiveShared(process, request);
    return {.ready =
                [process] {
                  return process->ended() || process->has_output() || !process->has_command();
                },
            .answer = [process] { return process->Take(); },
            .deadline = clock_.Now() + request.wait};
  }

  DeferredAnswer<Received> ReceiveShared(const CommandTable::Handle& process,
                                         const ReceiveRequest& request) {
    constexpr Duration kLongestWait = 30s;  // A reader that waits must not count as silent.
    if (!request.reader) throw Error(Code::kInvalid, "this command's output needs a 'reader'");
    const uint64_t offset = process->MoveReader(*request.reader);
    if (request.reader->leave)
      return {.ready = [] { return true; }, .answer = [] { return Received(); }};
    return {.ready = [process, offset] { return process->HasOutputFrom(offset); },
            .answer = [process, offset] { return process->ReadFrom(offset); },
            .deadline = clock_.Now() + std::min(request.wait, kLongestWait)};
  }

  StartedCommandList ListCommands(Nothing /*unused*/) { return commands_->ListShared(); }

  DeferredAnswer<Nothing> Send(const SendRequest& request) {
    const auto process = commands_->Find(request.process);
    process->QueueInput(request.input);
    if (request.close_input) process->CloseInput();
    if (request.resize) process->Resize(*request.resize);
    if (request.signal) process->Signal(*request.signal);
    process->Pump();
    return {.ready =
                [process, asked = !request.input.empty()] {
                  return !asked || process->is_input_sent() || process->pid() == 0;
                },
            .answer = [] { return Nothing{}; }};
  }

  ProcessList Running(Nothing /*unused*/) { return {commands_->Running()}; }

  Nothing PutFile(PutRequest request) {
    const ScopedFileCredentials user(commands_->AccountOf(request.user));
    request.path = commands_->Resolve(request.path);
    CreateOrWritePath(request);
    return {};
  }

  FilePiece GetFile(GetRequest request) {
    const ScopedFileCredentials user(commands_->AccountOf(request.user));
    request.path = commands_->Resolve(request.path);
    return ReadFilePiece(request);
  }

  FileInfo StatFile(const StatRequest& request) {
    const ScopedFileCredentials user(commands_->AccountOf(""));
    return StatPath(commands_->Resolve(request.path));
  }

  FileList List(ListFilesRequest request) {
    const ScopedFileCredentials user(commands_->AccountOf(request.user));
    request.path = commands_->Resolve(request.path);
    return ListFiles(request);
  }

  Nothing Move(const MoveRequest& request) {
    const ScopedFileCredentials user(commands_->AccountOf(request.user));
    MovePath(commands_->Resolve(request.source), commands_->Resolve(request.destination));
    return {};
  }

  Nothing Remove(const RemoveRequest& request) {
    if (request.path.empty()) throw Error(Code::kBadName, "the path to remove is empty");
    const ScopedFileCredentials user(commands_->AccountOf(request.user));
    RemovePath(commands_->Resolve(request.path));
    return {};
  }

  WatchStarted WatchFolder(WatchRequest request) {
    request.path = commands_->Resolve(request.path);
    return {watchers_.Add(request, commands_->AccountOf(request.user))};
  }

  DeferredAnswer<FileEventList> TakeWatchEvents(const WatchEventsRequest& request) {
    const auto watcher = watchers_.Find(request.watcher);
    if (request.stop) watchers_.Remove(request.watcher);
    return {.ready = [watcher] { return watcher->has_news(); },
            .answer = [watcher] { return watcher->TakeEvents(); },
            .deadline = clock_.Now() + request.wait};
  }

  PortConnectionId OpenPort(uint16_t port) { return connections_.Add(port); }

  DeferredAnswer<std::string> ReadPort(PortConnectionId number) {
    const auto connection = connections_.Find(number);
    return {.ready = [connection] { return connection->has_news(); },
            .answer = [connection] { return connection->TakeReceived(); }};
  }

  DeferredAnswer<Nothing> WritePort(const PortWriteRequest& request) {
    const auto connection = connections_.Find(request.connection);
    request.data.empty() ? connection->CloseWrite() : connection->QueueOutput(request.data);
    return {.ready = [connection] { return connection->is_output_sent(); },
            .answer =
                [connection] {
                  connection->RequireWritable();
                  return Nothing();
                }};
  }

  Nothing ClosePort(PortConnectionId number) {
    connections_.Remove(number);
    return {};
  }

  DeferredAnswer<SavedShellSessions> SaveSessions(Nothing /*unused*/) {
    const SavedShellSessions known{
        .busy = !commands_->Running().empty() || !ListFolder("/dev/shm").empty(),
        .states = commands_->unused_session_states()};
    const auto shells = commands_->RequestSessionStates(request_timeout_);
    const auto ready = [shells] {
      return std::ranges::all_of(shells, [](const auto& shell) { return shell.second->ended(); });
    };
    const auto answer = [shells, known] {
      SavedShellSessions saved = known;
      for (const auto& [session, shell] : shells) {
        ExecResult printed = shell->Take().result;
        if (printed.ok() && printed.out.omitted == 0) {
          saved.states[session] = std::move(printed.out.head);
        } else {
          saved.busy = true;
        }
      }
      return saved;
    };
    return {.ready = ready, .answer = answer};
  }

  Nothing Suspend(SuspendCommandsRequest suspension) {
    std::ignore = malloc_trim(0);
    clock_.Stop();
    stopped_processes_ = suspension.stop_processes;
    if (stopped_processes_) SignalSandboxProcesses(SIGSTOP);
    return {};
  }

  Nothing Resume(Nothing /*unused*/) {
    if (std::exchange(stopped_processes_, false)) SignalSandboxProcesses(SIGCONT);
    clock_.Start();
    return {};
  }

  Nothing Refresh(const VmRefreshRequest& refresh) {
    // A forked VM has a new channel, on which the original's pending requests were never sent.
    if (!refresh.identity.empty()) {
      waiting_.clear();
      watchers_.Clear();
      connections_.Clear();
    }
    return features_.machine->Refresh(refresh);
  }

  Fd channel_;
  Fd child_ended_;
  OptionalGuestComponents features_;
  PausableClock clock_;
  TimeoutId request_timeout_ = 0;  // Of the request that is being dispatched.
  bool stopped_processes_ = false;
  std::unique_ptr<CommandTable> commands_;
  NumberedItems<FolderWatcher> watchers_{"watcher", 32};
  NumberedItems<PortConnection> connections_{"port connection", 256};
  std::list<PendingRequest> waiting_;
};

}  // namespace

void RunGuest(Fd channel, OptionalGuestComponents features) {
  umask(022);
  try {
    GuestServer(std::move(channel), features).Run();
  } catch (const std::exception&) {
    _exit(1);
  }
}

}  // namespace dsec::guest
