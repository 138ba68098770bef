#include "envspec/remote/compressed_chunks.h"

#include <endian.h>

#include <cstring>
#include <memory>

#include <zstd.h>

#include "base/error.h"
#include "base/fiber/parallel.h"
#include "base/os/file.h"

namespace dsec::envspec {
namespace {

constexpr std::string_view kTableHeading = "dsec chunks 1\n";
constexpr std::string_view kAnyTableHeading = "dsec chunks ";
constexpr size_t kSkippableFrameHeaderSize = 8;
constexpr int kQuickLevel = 1;
constexpr int kStoredLevel = 3;
constexpr size_t kCompressingThreads = 4;
constexpr size_t kChunksPerBatch = 64;

std::string CompressAtLevel(std::string_view bytes, int level) {
  thread_local std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                          ZSTD_freeCCtx);
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = ZSTD_compressCCtx(context.get(), frame.data(), frame.size(), bytes.data(),
                                        bytes.size(), level);
  if (ZSTD_isError(size) != 0) {
    throw Error(Code::kInternal, std::string("cannot compress: ") + ZSTD_getErrorName(size));
  }
  frame.resize(size);
  return frame;
}

void AppendLittleEndian(std::string& bytes, size_t number) {
  const uint32_t encoded = htole32(static_cast<uint32_t>(number));
  bytes.append(reinterpret_cast<const char*>(&encoded), sizeof(encoded));
}

}  // namespace

std::string CompressQuickly(std::string_view bytes) { return CompressAtLevel(bytes, kQuickLevel); }

std::string Decompress(std::string_view compressed, Bytes limit) {
  static thread_local std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                                 ZSTD_freeDCtx);
  std::string bytes(limit.count, '\0');
  const size_t size = ZSTD_decompressDCtx(context.get(), bytes.data(), bytes.size(),
                                          compressed.data(), compressed.size());
  if (ZSTD_isError(size) != 0) {
    throw Error(Code::kInvalid,
                std::string("the compressed data is corrupt: ") + ZSTD_getErrorName(size));
  }
  bytes.resize(size);
  return bytes;
}

void WriteCompressedChunks(const Fd& source, Bytes chunk_size, const Fd& destination) {
  const auto size = static_cast<uint64_t>(Stat(source.get()).st_size);
  const size_t chunks = (size + chunk_size.count - 1) / chunk_size.count;
  uint64_t end = CompressedChunkTable::RangeOfTable(chunks).size;
  std::string table;
  AppendLittleEndian(table, ZSTD_MAGIC_SKIPPABLE_START);
  AppendLittleEndian(table, end - kSkippableFrameHeaderSize);
  table += kTableHeading;
  for (size_t first = 0; first < chunks; first += kChunksPerBatch) {
    std::vector<std::string> frames(std::min(kChunksPerBatch, chunks - first));
    ForEachInParallel(frames.size(), kCompressingThreads, [&](size_t number) {
      std::string chunk(chunk_size.count, '\0');
      chunk.resize(ReadAt(source.get(), (first + number) * chunk_size.count, chunk));
      frames[number] = CompressAtLevel(chunk, kStoredLevel);
    });
    for (const std::string& frame : frames) {
      WriteAt(destination.get(), end, frame);
      end += frame.size();
      AppendLittleEndian(table, frame.size());
    }
  }
  WriteAt(destination.get(), 0, table);
}

ByteRange CompressedChunkTable::RangeOfTable(size_t chunks) {
  return {0, kSkippableFrameHeaderSize + kTableHeading.size() + (chunks * sizeof(uint32_t))};
}

CompressedChunkTable::CompressedChunkTable(std::string_view bytes, size_t chunks, Bytes chunk_size)
    : offsets_{RangeOfTable(chunks).size} {
  const std::string_view table = bytes.substr(std::min(bytes.size(), kSkippableFrameHeaderSize));
  const bool is_known = table.starts_with(kTableHeading);
  if (!is_known && table.starts_with(kAnyTableHeading)) {
    throw Error(Code::kInvalid, "its data file has a newer format, so upgrade dsec");
  }
  const auto corrupt = [] { return Error(Code::kInvalid, "its table of chunks is corrupt"); };
  if (!is_known || bytes.size() != offsets_.front()) throw corrupt();
  for (size_t at = kTableHeading.size(); at < table.size(); at += sizeof(uint32_t)) {
    uint32_t encoded = 0;
    std::memcpy(&encoded, &table[at], sizeof(encoded));
    const uint32_t size = le32toh(encoded);
    if (size == 0 || size > ZSTD_compressBound(chunk_size.count)) throw corrupt();
    offsets_.push_back(offsets_.back() + size);
  }
}

}  // namespace dsec::envspec
