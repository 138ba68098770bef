// A layer's files as the numbered inodes of a read-only filesystem, for the layer server. To
// overlayfs they look just as the unpacked layer would (envspec/layer/unpack.h).

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backends/host/sandbox_id_range.h"
#include "envspec/layer/file_tree.h"

namespace dsec::cluster {

class ServedTree {
 public:
  // The root is 0, and no number is above the count of entries. Hard links share a number.
  using Number = uint64_t;

  struct Child {
    std::string_view name;
    Number number = 0;
  };

  struct Inode {
    const envspec::TreeEntry* entry = nullptr;
    Number parent = 0;
    nlink_t links = 1;
    std::vector<Child> children;  // Sorted by name.
  };

  ServedTree(envspec::FileTree tree, const backend::SandboxIdRange& ids);
  ServedTree(const ServedTree&) = delete;
  ServedTree& operator=(const ServedTree&) = delete;

  [[nodiscard]] const Inode& at(Number number) const { return inodes_.at(number); }
  [[nodiscard]] std::optional<Number> Find(Number folder, std::string_view name) const;
  // Leaves st_ino to the caller.
  [[nodiscard]] struct stat Status(Number number) const;
  [[nodiscard]] std::map<std::string, std::string> Xattrs(Number number) const;
  // Returns fewer bytes only at the file's end. Blocks, and throws if they cannot be fetched.
  [[nodiscard]] std::string Read(Number file, uint64_t offset, size_t size) const;
  // As lseek(2) with SEEK_DATA or SEEK_HOLE. Returns nothing in place of ENXIO.
  [[nodiscard]] std::optional<uint64_t> Seek(Number file, uint64_t offset, int whence) const;

 private:
  envspec::FileTree tree_;
  envspec::TreeEntry root_;
  backend::SandboxIdRange ids_;
  std::vector<Inode> inodes_;
};

}  // namespace dsec::cluster
