// Fuzzes the node's end of the channel. The input is used as the body of each kind of answer, and
// as the whole byte stream that a guest sends.

#include <sys/socket.h>

#include "backends/guest/node_side/guest_channel.h"
#include "backends/guest/protocol/vm_protocol.h"
#include "base/testing/fuzz.h"

namespace dsec {
namespace {

template <class Argument, class Answer>
void DecodeAnswerTo(guest::GuestRpcMethod<Argument, Answer> /*call*/, std::string_view body) {
  std::string again;
  if (!Succeeds([&] { again = Encode(Decode<Answer>(body)); })) return;
  FuzzAssert(Encode(Decode<Answer>(again)) == again, "an answer changes when it is read again");
}

}  // namespace

void FuzzChannel(std::string_view input) {
  std::apply([&](auto... calls) { (DecodeAnswerTo(calls, input), ...); },
             std::tuple(guest::kExec, guest::kStart, guest::kReceive, guest::kRunning, guest::kGet,
                        guest::kStat, guest::kCommands, guest::kListFiles, guest::kWatchEvents,
                        guest::kSaveSessions, guest::kListUpper, guest::kReportEvents));
  RunFibers([&] {
    auto [ours, theirs] = MakeSocketPair(SOCK_STREAM);
    WriteAll(theirs.get(), input);
    shutdown(theirs.get(), SHUT_WR);
    guest::GuestChannel channel(std::move(ours));
    FiberGroup asking;
    for (int i = 0; i < 3; ++i) {
      asking.Spawn([&] {
        try {
          Succeeds([&] { channel.Ask(guest::kExec, {}, std::nullopt); });
        } catch (const guest::GuestChannelBroken& broken) {
          FuzzAssert(!broken.cause.empty(), "the channel broke without a cause");
        }
      });
    }
    asking.Join();
  });
}

}  // namespace dsec
