// The on-disk format of a layer: a folder with an EROFS file (erofs.h) and its index. LayerStore
// reads and writes layers through these functions.
//
// The index is the line "dsec layer 1", then in the encoding of base/codec/wire.h: the sizes of the
// EROFS file and of its metadata, the digest of each 256 KiB chunk of it, and every entry with its
// owner, xattrs and offset. So a layer can be compared, merged, unpacked or checked piece by piece
// without being mounted. A layer's digest is that of its index, and thereby covers every byte of
// both.
//
// A layer that has a sparse file starts with "dsec layer 2" instead. Each entry is then followed by
// an optional list of the file's stored ranges. All other layers stay version 1, so that their
// digests do not change.

#pragma once

#include "base/codec/digest.h"
#include "base/error.h"
#include "envspec/layer/file_tree.h"

namespace dsec::envspec {

inline constexpr const char* kLayerErofs = "erofs";
// A shared store has this in place of kLayerErofs. See remote/compressed_chunks.h.
inline constexpr const char* kLayerCompressedErofs = "erofs.zst";
inline constexpr const char* kLayerIndex = "index";
inline constexpr size_t kLayerChunkSize = KiB(256).count;

// The part of an index that precedes the entries.
struct LayerIndexHeader {
  Bytes size;
  Bytes metadata;
  std::vector<Digest> chunks;
  uint64_t entries = 0;

  static void Fields(auto& self, auto&& field) {
    field("size", self.size);
    field("metadata", self.metadata);
    field("chunks", self.chunks);
    field("entries", self.entries);
  }
};

class DamagedLayerError : public Error {
 public:
  explicit DamagedLayerError(const Digest& digest)
      : Error(Code::kInternal, "the layer " + Abbreviate(digest) + " is damaged") {}
};

// The functions below block.
Digest WriteLayer(const FileTree& tree, const Path& folder);
// These two functions check the index against `digest`. If the EROFS file is not stored locally,
// `remote` supplies the files' content.
LayerIndexHeader ReadIndexHeader(const Path& folder, const Digest& digest);
FileTree ReadLayer(const Path& folder, const Digest& digest,
                   const std::shared_ptr<RemoteLayer>& remote = nullptr);
// Checks every byte.
void VerifyLayer(const Path& folder, const Digest& digest);

}  // namespace dsec::envspec
