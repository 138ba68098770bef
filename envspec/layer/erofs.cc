#include "envspec/layer/erofs.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <string>
#include <vector>

#include "envspec/layer/content_reader.h"
#include "envspec/layer/sparse_layout.h"

namespace dsec::envspec {
namespace {

// The kernel's structures, from fs/erofs/erofs_fs.h.
static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kBlock = 4096;
constexpr uint64_t kSuperblockAt = 1024;
constexpr uint64_t kInodeSlot = 32;  // An inode's number is its offset divided by this.

struct Superblock {
  static constexpr uint32_t kChunkedFiles = 4;  // An incompatible feature, since Linux 5.15.

  uint32_t magic = 0xE0F5E1E2;
  uint32_t checksum = 0;
  uint32_t compatible_features = 0;
  uint8_t block_bits = 12;
  uint8_t extra_slots = 0;
  uint16_t root_number = 0;
  uint64_t inodes = 0;
  uint64_t build_seconds = 0;
  uint32_t build_nanoseconds = 0;
  uint32_t blocks = 0;
  std::array<uint8_t, 40> unused{};
  uint32_t incompatible_features = 0;
  std::array<uint8_t, 44> also_unused{};
};

struct DiskInode {
  static constexpr uint16_t kExtended = 1;
  static constexpr uint16_t kInlineData = 2 << 1;
  static constexpr uint16_t kChunked = 4 << 1;

  uint16_t format;
  uint16_t xattr_slots;
  uint16_t mode;
  uint16_t reserved = 0;
  uint64_t size;
  uint32_t first_block;  // For a chunked file, the logarithm of the blocks in a chunk.
  uint32_t serial;
  uint32_t uid;
  uint32_t gid;
  uint64_t seconds;
  uint32_t nanoseconds;
  uint32_t links;
  std::array<uint8_t, 16> unused{};
};

struct [[gnu::packed]] DiskDirent {
  uint64_t number;
  uint16_t name_offset;
  uint8_t type;
  uint8_t reserved = 0;
};

struct DiskXattr {
  uint8_t name_size;
  uint8_t prefix;
  uint16_t value_size;
};

static_assert(sizeof(Superblock) == 128 && sizeof(DiskInode) == 64 && sizeof(DiskDirent) == 12);

struct TypeCodes {
  uint16_t mode;
  uint8_t dirent;
};

// Indexed by EntryKind. A whiteout is the character device 0:0.
constexpr std::array<TypeCodes, 5> kTypes = {
    {{S_IFREG, 1}, {S_IFDIR, 2}, {S_IFLNK, 7}, {S_IFIFO, 5}, {S_IFCHR, 3}}};

template <class T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

constexpr uint64_t RoundUp(uint64_t value, uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

struct Inode {
  const TreeEntry* entry;
  std::vector<std::pair<std::string_view, const Inode*>> children;
  std::string xattrs;
  uint32_t links = 0;
  uint64_t size = 0;
  bool inlined = false;
  uint64_t offset = 0;
  uint64_t data_offset = 0;
  std::optional<SparseLayout> sparse;

  [[nodiscard]] uint64_t stored_size() const { return sparse ? sparse->stored_size : size; }
  [[nodiscard]] bool is_file() const { return entry->kind == EntryKind::kFile; }
  [[nodiscard]] TypeCodes type() const { return kTypes.at(static_cast<size_t>(entry->kind)); }
};

std::string EncodeXattrs(const TreeEntry& entry) {
  constexpr size_t kHeaderSize = 12;
  std::string bytes;
  const auto add = [&](std::string_view name, std::string_view value) {
    uint8_t prefix = name.starts_with("user.") ? 1 : 6;  // 6 is "security.", and 4 "trusted.".
    if (name.starts_with("trusted.")) prefix = 4;
    name.remove_prefix(name.find('.') + 1);
    const DiskXattr header{static_cast<uint8_t>(name.size()), prefix,
                           static_cast<uint16_t>(value.size())};
    bytes.resize(std::max(bytes.size(), kHeaderSize));
    bytes.append(BytesOf(header)).append(name).append(value);
    bytes.resize(RoundUp(bytes.size(), 4));
  };
  for (const auto& [name, value] : entry.xattrs) add(name, value);
  if (entry.opaque) add("trusted.overlay.opaque", "y");
  return bytes;
}

// Each block of a directory listing holds some entries, followed by their names.
std::string EncodeListing(const Inode& folder) {
  std::string bytes;
  for (auto first = folder.children.begin(); first != folder.children.end();) {
    auto last = first;
    for (size_t used = 0; last != folder.children.end(); ++last) {
      used += sizeof(DiskDirent) + last->first.size();
      if (used > kBlock) break;
    }
    bytes.resize(RoundUp(bytes.size(), kBlock));
    const size_t names_at = sizeof(DiskDirent) * static_cast<size_t>(last - first);
    std::string names;
    for (; first != last; ++first) {
      const auto& [name, child] = *first;
      bytes += BytesOf(DiskDirent{.number = child->offset / kInodeSlot,
                                  .name_offset = static_cast<uint16_t>(names_at + names.size()),
                                  .type = child->type().dirent});
      names += name;
    }
    bytes += names;
  }
  return bytes;
}

std::string EncodeBody(const Inode& inode) {
  return inode.entry->is_folder() ? EncodeListing(inode) : inode.entry->target;
}

// Encodes the number of each chunk's first block, or 0xffffffff for a hole.
std::string EncodeChunkMap(const SparseLayout& sparse, uint64_t data_offset) {
  std::string map(sparse.map_size, '\xff');
  const uint64_t chunk = uint64_t{1} << sparse.chunk_bits;
  for (const FileDataExtent& range : sparse.stored) {
    for (uint64_t at = range.offset; at < range.end(); at += chunk, data_offset += chunk) {
      const auto block = static_cast<uint32_t>(data_offset / kBlock);
      BytesOf(block).copy(&map.at(at / chunk * sizeof(block)), sizeof(block));
    }
  }
  return map;
}

// What follows an inode and its xattrs.
std::string EncodeInodeTail(const Inode& inode) {
  if (inode.sparse) return EncodeChunkMap(*inode.sparse, inode.data_offset);
  return inode.inlined ? EncodeBody(inode) : "";
}

uint16_t DataLayoutOf(const Inode& inode) {
  if (inode.sparse) return DiskInode::kChunked;
  return inode.inlined ? DiskInode::kInlineData : 0;
}

// The root comes first: the superblock has only 16 bits for its number.
std::deque<Inode> CollectInodes(const FileTree& tree, const TreeEntry& root) {
  std::deque<Inode> inodes = {{.entry = &root}};
  std::unordered_map<std::string_view, Inode*> folders = {{"", &inodes.front()}};
  std::unordered_map<const ContentLocation*, Inode*> files;
  const auto link = [](Inode& folder, std::string_view name, Inode& child) {
    folder.children.emplace_back(name, &child);
    ++child.links;
  };
  link(inodes.front(), ".", inodes.front());
  link(inodes.front(), "..", inodes.front());
  for (const auto& [path, entry] : tree) {
    Inode* fresh = nullptr;
    Inode*& inode = entry.content ? files[entry.content.get()] : fresh;
    if (inode == nullptr) inode = &inodes.emplace_back(Inode{.entry = &entry});
    Inode& parent = *folders.at(ParentOf(path));
    link(parent, std::string_view(path).substr(ParentOf(path).size() + 1), *inode);
    if (!entry.is_folder()) continue;
    folders[path] = inode;
    link(*inode, ".", *inode);
    link(*inode, "..", parent);
  }
  for (Inode& inode : inodes) std::ranges::sort(inode.children);  // For the kernel's binary search.
  return inodes;
}

// Returns the offset at which the last inode ends.
uint64_t PlaceInodes(std::deque<Inode>& inodes) {
  uint64_t at = kSuperblockAt + sizeof(Superblock);
  for (Inode& inode : inodes) {
    inode.xattrs = EncodeXattrs(*inode.entry);
    inode.size = inode.is_file() ? inode.entry->size : EncodeBody(inode).size();
    uint64_t length = sizeof(DiskInode) + inode.xattrs.size();
    // Inline data may not cross a block, and the root has to stay in the first one.
    const uint64_t room = &inode == &inodes.front() ? kBlock - at : kBlock;
    inode.inlined = !inode.is_file() && inode.size > 0 && length + inode.size <= room;
    if (inode.inlined) length += inode.size;
    if (const auto& content = inode.entry->content;
        inode.size > 0 && content && content->sparse_data) {
      length +=
          inode.sparse.emplace(ChooseSparseLayout(inode.size, *content->sparse_data)).map_size;
    }
    inode.offset = (at % kBlock) + length > kBlock ? RoundUp(at, kBlock) : at;
    at = RoundUp(inode.offset + length, kInodeSlot);
  }
  return at;
}

ErofsLayout PlaceData(std::deque<Inode>& inodes, uint64_t at) {
  ErofsLayout layout;
  for (const bool files : {false, true}) {
    at = RoundUp(at, kBlock);
    if (files) layout.metadata = {at};
    for (Inode& inode : inodes) {
      if (inode.is_file() != files || inode.inlined || inode.size == 0) continue;
      inode.data_offset = std::exchange(at, at + RoundUp(inode.stored_size(), kBlock));
      if (files) layout.offsets[inode.entry->content.get()] = inode.data_offset;
      if (inode.sparse) layout.sparse_data[inode.entry->content.get()] = inode.sparse->stored;
    }
  }
  layout.size = {at};
  return layout;
}

std::string EncodeMetadata(const std::deque<Inode>& inodes, const ErofsLayout& layout) {
  std::string bytes(layout.metadata.count, '\0');
  const auto put = [&](uint64_t at, std::string_view piece) {
    piece.copy(&bytes.at(at), piece.size());
  };
  put(kSuperblockAt,
      BytesOf(Superblock{
          .root_number = static_cast<uint16_t>(inodes.front().offset / kInodeSlot),
          .inodes = inodes.size(),
          .blocks = static_cast<uint32_t>(layout.size.count / kBlock),
          .incompatible_features = layout.sparse_data.empty() ? 0 : Superblock::kChunkedFiles}));
  for (uint32_t serial = 0; const Inode& inode : inodes) {
    const TreeEntry& entry = *inode.entry;
    const DiskInode disk{
        .format = static_cast<uint16_t>(DiskInode::kExtended | DataLayoutOf(inode)),
        // The 12-byte header counts as one slot, and the rest as four bytes each.
        .xattr_slots =
            static_cast<uint16_t>(inode.xattrs.empty() ? 0 : (inode.xattrs.size() / 4) - 2),
        .mode = static_cast<uint16_t>(inode.type().mode | (entry.mode & 07777U)),
        .size = inode.size,
        .first_block = static_cast<uint32_t>(inode.sparse ? inode.sparse->chunk_bits -
                                                                SparseLayout::kMinChunkBits
                                                          : inode.data_offset / kBlock),
        .serial = ++serial,
        .uid = entry.uid,
        .gid = entry.gid,
        .seconds = static_cast<uint64_t>(entry.modified / 1s),
        .nanoseconds = static_cast<uint32_t>((entry.modified % 1s).count()),
        .links = inode.links};
    put(inode.offset, std::string(BytesOf(disk)) + inode.xattrs + EncodeInodeTail(inode));
    if (!inode.is_file() && inode.data_offset != 0) put(inode.data_offset, EncodeBody(inode));
  }
  return bytes;
}

}  // namespace

ErofsLayout WriteErofs(const FileTree& tree, const std::function<void(std::string_view)>& sink) {
  const TreeEntry root;
  std::deque<Inode> inodes = CollectInodes(tree, root);
  ErofsLayout layout = PlaceData(inodes, PlaceInodes(inodes));
  sink(EncodeMetadata(inodes, layout));
  const std::string padding(kBlock, '\0');
  ContentReader reader;
  for (const Inode& inode : inodes) {
    if (!inode.is_file()) continue;
    if (inode.sparse) {
      reader.ReadRanges(*inode.entry, inode.sparse->stored, sink);
    } else {
      reader.Read(*inode.entry, sink);
    }
    const uint64_t size = inode.stored_size();
    sink(std::string_view(padding).substr(0, RoundUp(size, kBlock) - size));
  }
  return layout;
}

}  // namespace dsec::envspec
