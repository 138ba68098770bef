// Compresses a layer's data for its way between machines, so that any chunk can still be read
// alone.
//
// A compressed file has one zstd frame for each chunk, after a table in a skippable frame. So
// `zstd -d` restores the original. The table is the line "dsec chunks 1", and then the size of each
// frame, as 32 bits in little-endian order. The file is not trusted, and has no digest of its own:
// another version of zstd may give other bytes. The reader checks each chunk once it is restored.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/net/web_file.h"
#include "base/os/fd.h"

namespace dsec::envspec {

// For data that is compressed anew for each receiver.
std::string CompressQuickly(std::string_view bytes);
// Throws kInvalid if `compressed` is not zstd, or holds more than `limit`.
std::string Decompress(std::string_view compressed, Bytes limit);

// Writes the compressed form of `source` to the empty file `destination`. Blocks.
void WriteCompressedChunks(const Fd& source, Bytes chunk_size, const Fd& destination);

// Where each chunk's frame lies in a compressed file.
class CompressedChunkTable {
 public:
  static ByteRange RangeOfTable(size_t chunks);

  // `bytes` is what the file has in RangeOfTable(chunks). Throws kInvalid if it is no such table.
  CompressedChunkTable(std::string_view bytes, size_t chunks, Bytes chunk_size);

  [[nodiscard]] ByteRange RangeOfChunks(size_t first, size_t count) const {
    return {offsets_.at(first), offsets_.at(first + count) - offsets_.at(first)};
  }

 private:
  std::vector<uint64_t> offsets_;  // Of each frame, and of the file's end.
};

}  // namespace dsec::envspec
