#include "envspec/remote/compressed_chunks.h"

#include "base/testing/scratch.h"

namespace dsec::envspec {
namespace {

using testing::HasSubstr;

class CompressedChunksTest : public testing::Test {
 protected:
  static constexpr Bytes kChunk{1000};
  static constexpr size_t kChunks = 101;

  CompressedChunksTest() {
    for (int number = 0; original_.size() < 100'500; ++number) original_ += std::to_string(number);
    const Fd file = MemoryFile("compressed");
    WriteCompressedChunks(SealedFile("original", original_), kChunk, file);
    compressed_ = ReadFile(PathOf(file.get()));
  }

  [[nodiscard]] std::string Read(ByteRange range) const {
    return compressed_.substr(range.offset, range.size);
  }
  [[nodiscard]] CompressedChunkTable Table() const {
    return {Read(CompressedChunkTable::RangeOfTable(kChunks)), kChunks, kChunk};
  }

  std::string original_;
  std::string compressed_;
};

TEST_F(CompressedChunksTest, EachChunkCanBeReadAloneAndTheWholeFileIsZstd) {
  for (size_t chunk = 0; chunk < kChunks; ++chunk) {
    EXPECT_EQ(Decompress(Read(Table().RangeOfChunks(chunk, 1)), kChunk),
              original_.substr(chunk * kChunk.count, kChunk.count));
  }
  EXPECT_EQ(Decompress(compressed_, MiB(1)), original_);
}

TEST_F(CompressedChunksTest, ATableThatIsCorruptCutShortOrNewerIsRefused) {
  const std::string intact = compressed_;
  compressed_[CompressedChunkTable::RangeOfTable(kChunks).size - 1] = 1;
  EXPECT_THAT(FailureOf([&] { std::ignore = Table(); }), HasSubstr("corrupt"));
  for (const size_t size : {0, 5, 100}) {
    compressed_ = intact.substr(0, size);
    EXPECT_THAT(FailureOf([&] { std::ignore = Table(); }), HasSubstr("corrupt"));
  }
  compressed_ = intact;
  compressed_.replace(intact.find("chunks 1"), 8, "chunks 2");
  EXPECT_THAT(FailureOf([&] { std::ignore = Table(); }), HasSubstr("newer format"));
}

TEST(DecompressTest, ItNeverGivesMoreThanTheLimit) {
  const std::string zeros = CompressQuickly(std::string(MiB(1).count, '\0'));
  EXPECT_EQ(Decompress(zeros, MiB(1)).size(), MiB(1).count);
  EXPECT_THAT(FailureOf([&] { Decompress(zeros, KiB(1023)); }), HasSubstr("corrupt"));
}

}  // namespace
}  // namespace dsec::envspec
