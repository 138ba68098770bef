// A command's shared output waits for its slowest reader, but never for one that has gone.

#include "backends/guest/in_sandbox/shared_output.h"

#include <gtest/gtest.h>

namespace dsec::guest {
namespace {

ExecResult SharedOutputFrom(const SharedOutput& output, uint64_t offset) {
  ExecResult result;
  output.Read(offset, result);
  return result;
}

TEST(SharedOutputTest, ANewReaderStartsWithWhatNobodyHasConfirmed) {
  SharedOutput output;
  output.Append(OutputStream::kStdout, "seen ");
  output.Append(OutputStream::kStdout, "unseen");
  output.Append(OutputStream::kStderr, "error");
  output.MoveReader({.name = "first", .offset = 5, .leave = true}, {});
  const ExecResult rest = SharedOutputFrom(output, output.MoveReader({.name = "second"}, {}));
  EXPECT_EQ(rest.out.Text(), "unseen");
  EXPECT_EQ(rest.err.Text(), "error");

  output.End();
  EXPECT_FALSE(output.is_end_confirmed());
  output.MoveReader({.name = "second", .offset = output.end_offset()}, {});
  EXPECT_TRUE(output.is_end_confirmed());
}

TEST(SharedOutputTest, ASilentReaderHoldsTheCommandUpOnlyUntilItExpiresAndThenLearnsOfItsLoss) {
  SharedOutput output;
  const Deadline start;
  output.MoveReader({.name = "silent"}, start);
  const std::string piece(KiB(32).count, 'x');
  while (!output.is_full()) output.Append(OutputStream::kStdout, piece);
  output.MoveReader({.name = "fast", .offset = output.end_offset()}, start + 1min);
  output.RemoveSilentReaders(start + 1min);
  EXPECT_TRUE(output.is_full());
  EXPECT_EQ(SharedOutputFrom(output, 0).out.head.size(), output.end_offset());

  output.RemoveSilentReaders(output.next_reader_expiry());
  EXPECT_FALSE(output.is_full());
  output.Append(OutputStream::kStdout, "new");
  const Output late = SharedOutputFrom(output, 0).out;
  EXPECT_EQ(late.head, "new");
  EXPECT_EQ(late.omitted, output.end_offset() - 3);
}

}  // namespace
}  // namespace dsec::guest
