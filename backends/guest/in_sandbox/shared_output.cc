#include "backends/guest/in_sandbox/shared_output.h"

#include <algorithm>

#include "base/error.h"

namespace dsec::guest {
namespace {

constexpr uint64_t kSharedOutputCapacity = KiB(256).count;
constexpr size_t kLargestMergedPiece = KiB(16).count;
constexpr size_t kMostOutputReaders = 64;
// Longer than a server waits for a client that has stopped reading its response.
constexpr Duration kSilentReaderTimeout = 75s;

}  // namespace

void SharedOutput::Append(OutputStream stream, std::string_view bytes) {
  if (bytes.empty()) return;
  if (pieces_.empty() || pieces_.back().stream != stream ||
      pieces_.back().bytes.size() > kLargestMergedPiece) {
    pieces_.push_back({.offset = end_, .stream = stream});
  }
  pieces_.back().bytes += bytes;
  end_ += bytes.size();
  DropUnneeded();
}

void SharedOutput::End() {
  has_ended_ = true;
  ++end_;
}

uint64_t SharedOutput::MoveReader(const OutputReader& reader, Deadline now) {
  if (!reader.leave && !readers_.contains(reader.name) && readers_.size() >= kMostOutputReaders) {
    throw Error(Code::kTooLarge, "the command has too many readers");
  }
  const auto known = readers_.find(reader.name);
  const uint64_t start =
      known != readers_.end() ? known->second.offset : std::max(confirmed_, begin_);
  const uint64_t offset = std::min(reader.offset.value_or(start), end_);
  confirmed_ = std::max(confirmed_, offset);
  if (reader.leave) {
    readers_.erase(reader.name);
  } else {
    readers_[reader.name] = {offset, now + kSilentReaderTimeout};
  }
  DropUnneeded();
  return offset;
}

void SharedOutput::RemoveSilentReaders(Deadline now) {
  std::erase_if(readers_, [&](const auto& reader) { return reader.second.expiry <= now; });
}

void SharedOutput::Read(uint64_t offset, ExecResult& result) const {
  result.out.omitted = begin_ - std::min(begin_, offset);
  for (const Piece& piece : pieces_) {
    if (piece.end() <= offset) continue;
    Output& output = piece.stream == OutputStream::kStderr ? result.err : result.out;
    output.head.append(piece.bytes, offset - std::min(offset, piece.offset));
  }
}

bool SharedOutput::is_full() const {
  return end_ - std::max(slowest_offset(), begin_) >= kSharedOutputCapacity;
}

Deadline SharedOutput::next_reader_expiry() const {
  Deadline first = kNever;
  for (const auto& [name, reader] : readers_) first = std::min(first, reader.expiry);
  return first;
}

uint64_t SharedOutput::slowest_offset() const {
  uint64_t slowest = end_;
  for (const auto& [name, reader] : readers_) slowest = std::min(slowest, reader.offset);
  return slowest;
}

void SharedOutput::DropUnneeded() {
  const uint64_t unclaimed = std::max(confirmed_, end_ - std::min(end_, kSharedOutputCapacity));
  const uint64_t keep_from = std::min(slowest_offset(), unclaimed);
  for (; !pieces_.empty() && pieces_.front().end() <= keep_from; pieces_.pop_front()) {
    begin_ = pieces_.front().end();
  }
}

}  // namespace dsec::guest
