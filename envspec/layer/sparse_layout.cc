#include "envspec/layer/sparse_layout.h"

namespace dsec::envspec {
namespace {

SparseLayout LayoutWithChunks(unsigned chunk_bits, uint64_t file_size, const DataRanges& data) {
  const uint64_t chunk = uint64_t{1} << chunk_bits;
  const uint64_t chunks = (file_size / chunk) + (file_size % chunk > 0 ? 1 : 0);
  SparseLayout layout{.chunk_bits = chunk_bits, .map_size = chunks * SparseLayout::kMapEntrySize};
  for (const FileDataExtent& range : data) {
    const uint64_t start = range.offset / chunk * chunk;
    const uint64_t last_chunk = (range.end() - 1) / chunk * chunk;
    const uint64_t end = last_chunk + std::min(chunk, file_size - last_chunk);
    if (layout.stored.empty() || layout.stored.back().end() < start) {
      layout.stored.push_back({.offset = start});
    }
    FileDataExtent& last = layout.stored.back();
    layout.stored_size += end - last.end();
    last.size = end - last.offset;
  }
  return layout;
}

}  // namespace

SparseLayout ChooseSparseLayout(uint64_t file_size, const DataRanges& data) {
  SparseLayout best = LayoutWithChunks(SparseLayout::kMinChunkBits, file_size, data);
  for (unsigned bits = best.chunk_bits + 1; bits <= SparseLayout::kMaxChunkBits; ++bits) {
    SparseLayout larger = LayoutWithChunks(bits, file_size, data);
    // Larger chunks never store less data and never need a larger map, so neither side overflows.
    if (larger.stored_size - best.stored_size < best.map_size - larger.map_size) {
      best = std::move(larger);
    }
  }
  return best;
}

}  // namespace dsec::envspec
