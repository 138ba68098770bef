#pragma once

#include <optional>

#include "base/ip.h"
#include "base/stream.h"

namespace dsec {

// "HOST:PORT", "[ADDRESS]:PORT", or ":PORT" for loopback. It resolves the name, and throws
// kInvalid.
std::vector<Endpoint> ResolveEndpoint(std::string_view text);

// Port 0 takes any free one.
Stream ListenTcp(const Endpoint& endpoint);

// Empty, with errno set, if no connection comes about.
std::optional<Stream> ConnectTcp(const Endpoint& endpoint, Deadline deadline);

// Copies in both directions, passing on the end of each, until both have ended or one breaks.
void Splice(Stream& one, Stream& other);

}  // namespace dsec
