#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/digest.h"
#include "base/file.h"

namespace dsec {

// The chunks that were fetched from a shared store, each a file under its digest. The least
// recently used go when they pass the budget. Every call blocks, and is safe from any thread and
// any process.
class ChunkCache {
 public:
  using Chunk = std::shared_ptr<const std::string>;

  ChunkCache(Path folder, Bytes budget) : folder_(std::move(folder)), budget_(budget) {}

  // Null if it is absent or damaged.
  Chunk Get(const Digest& digest);
  [[nodiscard]] bool Has(const Digest& digest) const { return exists(FileOf(digest)); }
  // A chunk that cannot be written is merely fetched again.
  void Put(const Digest& digest, const Chunk& chunk);

  // Removes chunks until they take at most `size`, and returns what they then take.
  Bytes Shrink(Bytes size);

 private:
  [[nodiscard]] Path FileOf(const Digest& digest) const;
  void Remember(const Digest& digest, const Chunk& chunk);

  Path folder_;
  Bytes budget_;
  std::mutex mutex_;
  std::optional<Bytes> used_;  // Unknown until something is added.
  // The kernel reads a chunk in several pieces, and checking it once is enough.
  std::deque<std::pair<Digest, Chunk>> recent_;
};

}  // namespace dsec
