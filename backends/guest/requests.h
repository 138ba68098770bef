// The guest's end of the channel.

#pragma once

#include <functional>

#include "backends/guest/protocol.h"
#include "base/fd.h"

namespace dsec::guest {

// Exits once the node has hung up.
Request ReadRequest(const Fd& channel);

// Runs `work`, and answers the request with its Error if it throws one.
void Attempt(const Fd& channel, uint64_t number, const std::function<void()>& work);

template <class Answer>
void SendAnswer(const Fd& channel, uint64_t number, const Answer& answer) {
  WriteAll(channel.get(), Frame(Reply{.number = number, .body = Encode(answer)}));
}

}  // namespace dsec::guest
