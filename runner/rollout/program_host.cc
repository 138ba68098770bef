#include "runner/rollout/program_host.h"

#include <algorithm>
#include <set>

#include "base/defer.h"
#include "runner/rollout/program_step_recorder.h"

namespace dsec::runner {
namespace {

constexpr size_t kMaxConcurrentCalls = 64;
// A program may exit as soon as it has read a reply, while that reply is still being recorded.
constexpr Duration kLastCallGrace = 1s;

class ProgramHost {
 public:
  ProgramHost(const Sandbox& sandbox, RolloutLog& log, const ProgramCallHandler& serve)
      : sandbox_(sandbox), log_(log), serve_(serve), record_(log) {}

  int Run(const std::function<void()>& run) {
    fibers_.Spawn([this] { WhileSandboxLives([&] { Listen(); }); });
    fibers_.Spawn([&] {
      run();
      changed_.Await([&] { return open_.empty(); }, After(kLastCallGrace));
      fibers_.Cancel();
    });
    fibers_.Join();
    return record_.Finish();
  }

 private:
  // Ignores a sandbox crash. The fiber that waits for the program sees the crash too, and records
  // it as the rollout's ending.
  static void WhileSandboxLives(const std::function<void()>& body) {
    try {
      body();
    } catch (const Error& error) {
      if (error.code() != Code::kCrashed) throw;
    }
  }

  void Listen() {
    for (int64_t after = 0;;) {
      changed_.Await([&] { return open_.size() < kMaxConcurrentCalls; });
      std::optional<RelayedCall> call = sandbox_.AwaitCall({.after = after});
      if (!call) continue;
      after = call->call;
      open_.insert(after);
      fibers_.Spawn([this, request = std::move(*call)] {
        const Defer close([&] {
          open_.erase(request.call);
          changed_.NotifyAll();
        });
        WhileSandboxLives([&] { HandleRelayedCall(request); });
      });
    }
  }

  void HandleRelayedCall(const RelayedCall& request) {
    int own_step = record_.StepOfCall(request.call);
    WaitReasonRecorder waiting = log_.NewWaitNote();
    bool has_paused = false;
    const auto pause = [&] {
      if (!std::exchange(has_paused, true))
        BestEffort("pause the sandbox", [&] { sandbox_.Pause(); });
    };
    serve_({.request = request,
            .recorded = own_step == 0 ? std::nullopt : log_.Step(own_step).value().reply,
            .request_context = {.step = record_.current_steps() + 1 +
                                        static_cast<int>(OtherCallsWithoutStep()),
                                .time_left = kLongestDuration,
                                .on_long_wait = pause,
                                .on_wait = [&](const std::string& reason) { waiting.Set(reason); },
                                .clock_runs_while_waiting = true},
            .unrepeated_steps = record_.unrepeated_steps(),
            .repeat_step =
                [&](const Json& chat) {
                  own_step = record_.Repeat(request.call, chat);
                  return own_step == 0 ? std::nullopt : ReplyAtOriginalPace(own_step);
                },
            .reply_of_step =
                [&](int number) {
                  return number > record_.steps() ? std::nullopt : log_.Step(number).value().reply;
                },
            .record = [&](ModelReply reply,
                          Duration time) { own_step = record_.Add(std::move(reply), time); },
            .answer =
                [&](CallAnswer answer) {
                  answer.call = request.call;
                  answer.tag = own_step;
                  Deliver(answer);
                }});
  }

  // A response can repeat parts of its request, so the program decides how large it is. If the node
  // refused it for its size, the attempt would fail and the program would get a new start.
  void Deliver(const CallAnswer& answer) const {
    constexpr size_t kLargestPiece = MiB(4).count;
    CallAnswer piece = answer;
    for (size_t sent = 0; sent == 0 || sent < answer.data.size(); sent += kLargestPiece) {
      piece.data = answer.data.substr(sent, kLargestPiece);
      piece.last = answer.last && sent + kLargestPiece >= answer.data.size();
      sandbox_.Answer(piece);
      piece.status.reset();
    }
  }

  // Each of them may yet become a step.
  [[nodiscard]] int64_t OtherCallsWithoutStep() const {
    return std::ranges::count_if(open_,
                                 [&](int64_t call) { return record_.StepOfCall(call) == 0; }) -
           1;
  }

  // A faster reply would leave the program more of its timeout than it had, and would give the
  // services that it has started less time to come up.
  std::optional<ModelReply> ReplyAtOriginalPace(int number) {
    LoggedModelTurn step = log_.Step(number).value();
    SleepFor(step.time);
    return std::move(step.reply);
  }

  const Sandbox& sandbox_;
  RolloutLog& log_;
  const ProgramCallHandler& serve_;
  ProgramStepRecorder record_;
  std::set<int64_t> open_;  // The calls that are being served.
  FiberCondition changed_;
  FiberGroup fibers_;
};

}  // namespace

int HostProgram(const Sandbox& sandbox, RolloutLog& log, const ProgramCallHandler& serve,
                const std::function<void()>& run) {
  return ProgramHost(sandbox, log, serve).Run(run);
}

}  // namespace dsec::runner
