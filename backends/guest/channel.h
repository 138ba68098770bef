// The node's end of the guest protocol. Nothing that comes through it is trusted.

#pragma once

#include <map>
#include <optional>
#include <string>

#include "backends/guest/awake_clock.h"
#include "backends/guest/protocol.h"
#include "base/semaphore.h"
#include "base/stream.h"

namespace dsec::guest {

// The guest is gone, spoke nonsense, or did not answer in time. Whose fault that is, only the
// backend can tell.
struct ChannelBroken {
  std::string cause;
};

class Channel {
 public:
  // `slack` is added to every request's patience.
  explicit Channel(Fd socket, Duration slack = {});

  // Throws the guest's Error, or ChannelBroken. `patience` counts only time awake.
  template <class Argument, class Answer>
  Answer Ask(Call<Argument, Answer> call, const Argument& argument,
             std::optional<Duration> patience) {
    const std::string body = Exchange(call.verb, Encode(argument), patience);
    try {
      return Decode<Answer>(body);
    } catch (const Error& error) {
      throw ChannelBroken{error.message()};
    }
  }

  // Around a freeze of the sandbox: no timeout runs meanwhile, here or in the guest.
  void Suspend(Suspension suspension, Duration patience);
  void Resume(Duration patience);

 private:
  std::string Exchange(Verb verb, std::string body, std::optional<Duration> patience);
  void ReadReplies();
  void Break(std::string cause);

  Stream stream_;
  Duration slack_;
  Semaphore writing_;
  AwakeClock clock_;
  uint64_t next_number_ = kFirstRequest;
  std::map<uint64_t, std::optional<Reply>> replies_;
  std::optional<std::string> broken_;
  Condition changed_;
  FiberGroup reader_;
};

}  // namespace dsec::guest
