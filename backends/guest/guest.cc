#include "backends/guest/guest.h"

#include <malloc.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <list>

#include "backends/guest/commands.h"
#include "backends/guest/files.h"
#include "base/file.h"

namespace dsec::guest {
namespace {

// An answer that may have to wait: for `ready` to hold, or for `deadline`.
template <class Answer>
struct Later {
  std::function<bool()> ready;
  std::function<Answer()> answer;
  Deadline deadline = kNever;
};

class Guest {
 public:
  Guest(Fd channel, const WarmPython* python)
      : channel_(std::move(channel)), child_ended_(WatchChildren()), python_(python) {}

  [[noreturn]] void Run() {
    const Request first = ReadRequest();
    Attempt(first.number, [&] {
      commands_ = std::make_unique<Commands>(Decode<Settings>(first.body), clock_, python_);
      Finish(first.number, Nothing{});
    });
    while (commands_) {
      const bool asked = AwaitEvents();
      // First, so that a request never meets a shell that has died or output from before it.
      commands_->Pump();
      if (asked) Dispatch(ReadRequest());
      AnswerWhatIsReady();
    }
    _exit(1);
  }

 private:
  struct Waiting {
    uint64_t number;
    Later<std::string> later;
  };

  static Fd WatchChildren() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    Fd source(Check(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "watch for children"));
    // Blocked, not ignored, so that commands do not inherit it.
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
    for (const Waiting& waiting : waiting_) wake = std::min(wake, waiting.later.deadline);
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

  void ReadExactly(std::span<char> buffer) {
    while (!buffer.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(read(channel_.get(), buffer.data(), buffer.size()));
      if (count <= 0) _exit(0);
      buffer = buffer.subspan(static_cast<size_t>(count));
    }
  }

  Request ReadRequest() {
    FrameLength length{};
    ReadExactly(length);
    std::string frame(std::bit_cast<uint32_t>(length), '\0');
    ReadExactly(frame);
    return Decode<Request>(frame);
  }

  void Dispatch(const Request& request) {
    const auto serve = [&]<class Argument, class Answer>(Call<Argument, Answer> call,
                                                         auto handler) {
      if (call.verb != request.verb) return;
      Attempt(request.number,
              [&] { Finish(request.number, (this->*handler)(Decode<Argument>(request.body))); });
    };
    serve(kExec, &Guest::Exec);
    serve(kStart, &Guest::Start);
    serve(kReceive, &Guest::Receive);
    serve(kSend, &Guest::Send);
    serve(kRunning, &Guest::Running);
    serve(kPut, &Guest::PutFile);
    serve(kGet, &Guest::GetFile);
    serve(kStat, &Guest::StatFile);
    serve(kSaveSessions, &Guest::SaveSessions);
    serve(kSuspend, &Guest::Suspend);
    serve(kResume, &Guest::Resume);
  }

  void Attempt(uint64_t number, const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      WriteAll(channel_.get(), Frame(Reply{.number = number, .error = error}));
    }
  }

  template <class Answer>
  void Finish(uint64_t number, const Answer& answer) {
    WriteAll(channel_.get(), Frame(Reply{.number = number, .body = Encode(answer)}));
  }

  template <class Answer>
  void Finish(uint64_t number, const Later<Answer>& later) {
    const auto encoded = [answer = later.answer] { return Encode(answer()); };
    waiting_.push_back({number, {later.ready, encoded, later.deadline}});
  }

  void AnswerWhatIsReady() {
    waiting_.remove_if([&](const Waiting& waiting) {
      if (!waiting.later.ready() && clock_.Now() < waiting.later.deadline) return false;
      Attempt(waiting.number, [&] {
        WriteAll(channel_.get(),
                 Frame(Reply{.number = waiting.number, .body = waiting.later.answer()}));
      });
      return true;
    });
  }

  Later<ExecResult> Exec(Command command) {
    const auto process = commands_->Find(commands_->Start({.command = std::move(command)}));
    return {.ready = [process] { return process->ended() || !process->has_command(); },
            .answer = [process] { return process->Take().result; }};
  }

  Started Start(const StartRequest& request) { return {commands_->Start(request)}; }

  Later<Received> Receive(const ReceiveRequest& request) {
    const auto process = commands_->Find(request.process);
    return {.ready =
                [process] {
                  return process->ended() || process->has_output() || !process->has_command();
                },
            .answer = [process] { return process->Take(); },
            .deadline = clock_.Now() + request.wait};
  }

  Later<Nothing> Send(const SendRequest& request) {
    const auto process = commands_->Find(request.process);
    process->Feed(request.input);
    if (request.close_input) process->CloseInput();
    if (request.resize) process->Resize(*request.resize);
    if (request.signal) process->Signal(*request.signal);
    process->Pump();
    return {.ready =
                [process, asked = !request.input.empty()] {
                  return !asked || process->fed() || process->pid() == 0;
                },
            .answer = [] { return Nothing{}; }};
  }

  ProcessList Running(Nothing /*unused*/) { return {commands_->Running()}; }

  Nothing PutFile(PutRequest request) {
    const ActingAs user(commands_->AccountOf(request.user));
    request.path = commands_->Resolve(request.path);
    Put(request);
    return {};
  }

  FilePiece GetFile(GetRequest request) {
    const ActingAs user(commands_->AccountOf(""));
    request.path = commands_->Resolve(request.path);
    return Get(request);
  }

  FileInfo StatFile(const StatRequest& request) {
    const ActingAs user(commands_->AccountOf(""));
    return Describe(commands_->Resolve(request.path));
  }

  Later<SavedSessions> SaveSessions(Nothing /*unused*/) {
    const SavedSessions known{
        .busy = !commands_->Running().empty() || !ListFolder("/dev/shm").empty(),
        .states = commands_->dormant()};
    const auto shells = commands_->AskForStates();
    const auto ready = [shells] {
      return std::ranges::all_of(shells, [](const auto& shell) { return shell.second->ended(); });
    };
    const auto answer = [shells, known] {
      SavedSessions saved = known;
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

  Nothing Suspend(Suspension suspension) {
    malloc_trim(0);
    clock_.Stop();
    stopped_processes_ = suspension.stop_processes;
    if (stopped_processes_) kill(-1, SIGSTOP);
    return {};
  }

  Nothing Resume(Nothing /*unused*/) {
    if (std::exchange(stopped_processes_, false)) kill(-1, SIGCONT);
    clock_.Start();
    return {};
  }

  Fd channel_;
  Fd child_ended_;
  const WarmPython* python_;
  AwakeClock clock_;
  bool stopped_processes_ = false;
  std::unique_ptr<Commands> commands_;
  std::list<Waiting> waiting_;
};

}  // namespace

void RunGuest(Fd channel, const WarmPython* python) {
  umask(022);
  try {
    Guest(std::move(channel), python).Run();
  } catch (const std::exception&) {
    _exit(1);
  }
}

}  // namespace dsec::guest
