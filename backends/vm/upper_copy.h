#pragma once

#include <map>
#include <tuple>

#include "backends/backend.h"

namespace dsec::backend {

// Fetches a machine's writable layer through its guest, since the host's kernel must not parse a
// filesystem that a guest has written. A file is fetched again only once it has changed.
class UpperCopy {
 public:
  // `file` takes their content.
  UpperCopy(Path file, Bytes limit) : file_(std::move(file)), limit_(limit) {}

  // Good until the next call. Throws kTooLarge, or guest::ChannelBroken.
  UpperListing Fetch(guest::Channel& channel);

 private:
  using Version = std::tuple<uint64_t, Duration, uint64_t>;  // Its inode, change time and size.

  UpperListing List(guest::Channel& channel) const;
  void Append(guest::Channel& channel, const std::vector<guest::FilePart>& parts);

  Path file_;
  Bytes limit_;
  uint64_t size_ = 0;
  std::map<Version, uint64_t> offsets_;
};

}  // namespace dsec::backend
