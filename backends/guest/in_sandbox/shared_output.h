// The recent output of a command that several clients may read, with each reader's position. A
// GuestProcess has one if its command was started with a `reader` (sdk/api/command.h).

#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>

#include "sdk/api/command.h"

namespace dsec::guest {

enum class OutputStream : uint8_t { kStdout, kStderr };

// An offset counts the bytes of both streams together. The command's end counts as one more byte,
// so that a reader can confirm it.
class SharedOutput {
 public:
  // Drops the oldest output beyond the capacity, unless a reader still needs it.
  void Append(OutputStream stream, std::string_view bytes);
  void End();

  // Adds, moves or removes a reader, and returns the offset from which it goes on.
  uint64_t MoveReader(const OutputReader& reader, Deadline now);
  void RemoveSilentReaders(Deadline now);
  // Puts the output from `offset` on into `result`. What was dropped counts as omitted from stdout.
  void Read(uint64_t offset, ExecResult& result) const;

  // Whether the command must wait for its slowest reader.
  [[nodiscard]] bool is_full() const;
  [[nodiscard]] Deadline next_reader_expiry() const;
  [[nodiscard]] uint64_t end_offset() const { return end_; }
  [[nodiscard]] bool has_readers() const { return !readers_.empty(); }
  [[nodiscard]] bool is_end_confirmed() const { return has_ended_ && confirmed_ == end_; }

 private:
  struct Piece {
    uint64_t offset;
    OutputStream stream;
    std::string bytes;

    [[nodiscard]] uint64_t end() const { return offset + bytes.size(); }
  };

  struct ReaderPosition {
    uint64_t offset = 0;
    Deadline expiry;
  };

  [[nodiscard]] uint64_t slowest_offset() const;
  void DropUnneeded();

  std::deque<Piece> pieces_;
  std::map<std::string, ReaderPosition> readers_;
  uint64_t begin_ = 0;  // Of the output that is kept.
  uint64_t end_ = 0;
  uint64_t confirmed_ = 0;  // By the fastest reader.
  bool has_ended_ = false;
};

}  // namespace dsec::guest
