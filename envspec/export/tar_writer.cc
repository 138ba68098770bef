#include "envspec/export/tar_writer.h"

#include <map>

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include "base/error.h"
#include "envspec/layer/content_reader.h"

namespace dsec::envspec {
namespace {

class TarWriter {
 public:
  explicit TarWriter(const ContentReader::Sink& sink) : sink_(sink) {
    archive_write_set_format_pax(archive_.get());
    // Names are bytes, and are not converted. Other programs know attributes under GNU tar's names.
    Require(archive_write_set_options(archive_.get(), "hdrcharset=BINARY,xattrheader=SCHILY"));
    archive_write_set_bytes_per_block(archive_.get(), 0);
    Require(archive_write_open(archive_.get(), this, nullptr, PassToSink, nullptr));
  }

  void Add(const std::string& path, const TreeEntry& entry) {
    const std::string_view parent = ParentOf(path);
    const std::string name = path.substr(parent.size() + 1);
    if (entry.kind == EntryKind::kWhiteout) {
      // The mark of an opaque root already has its name, and is not part of what an image shows.
      if (!name.starts_with(".wh.")) WriteMark(fmt::format("{}/.wh.{}", parent, name));
      return;
    }
    if (name.starts_with(".wh.")) {
      throw Error(Code::kInvalid, fmt::format("an OCI image cannot have the file '{}', since "
                                              "such a name stands for a deletion",
                                              path));
    }
    WriteEntry(path, entry);
    if (entry.opaque) WriteMark(path + "/.wh..wh..opq");
  }

  void Finish() { Require(archive_write_close(archive_.get())); }

 private:
  static la_ssize_t PassToSink(archive* /*archive*/, void* context, const void* data, size_t size) {
    auto& self = *static_cast<TarWriter*>(context);
    try {
      if (!self.failure_) self.sink_({static_cast<const char*>(data), size});
      return static_cast<la_ssize_t>(size);
    } catch (const std::exception&) {
      self.failure_ = std::current_exception();
      return -1;
    }
  }

  void Require(int64_t result) const {
    if (failure_) std::rethrow_exception(failure_);
    if (result >= 0 || result == ARCHIVE_WARN) return;
    const char* cause = archive_error_string(archive_.get());
    throw Error(Code::kInternal, cause != nullptr ? cause : "cannot write a tar archive");
  }

  static unsigned FileTypeOf(EntryKind kind) {
    switch (kind) {
      case EntryKind::kFolder:
        return AE_IFDIR;
      case EntryKind::kLink:
        return AE_IFLNK;
      case EntryKind::kFifo:
        return AE_IFIFO;
      default:
        return AE_IFREG;
    }
  }

  void WriteMark(const std::string& path) {
    WriteEntry(path, {.kind = EntryKind::kFile, .mode = 0});
  }

  void WriteEntry(const std::string& path, const TreeEntry& entry) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> owner(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry* header = owner.get();
    const std::string name = path.substr(1);
    archive_entry_set_pathname(header, name.c_str());
    archive_entry_set_filetype(header, FileTypeOf(entry.kind));
    archive_entry_set_perm(header, entry.mode);
    archive_entry_set_uid(header, entry.uid);
    archive_entry_set_gid(header, entry.gid);
    archive_entry_set_mtime(header, entry.modified / 1s, (entry.modified % 1s).count());
    if (entry.kind == EntryKind::kLink) archive_entry_set_symlink(header, entry.target.c_str());
    for (const auto& [key, value] : entry.xattrs) {
      archive_entry_xattr_add_entry(header, key.c_str(), value.data(), value.size());
    }
    const std::string& first_name =
        entry.content ? first_name_of_content_.try_emplace(entry.content.get(), name).first->second
                      : name;
    const bool has_content = first_name == name && entry.size > 0;
    if (first_name != name) archive_entry_set_hardlink(header, first_name.c_str());
    archive_entry_set_size(header, has_content ? static_cast<la_int64_t>(entry.size) : 0);
    Require(archive_write_header(archive_.get(), header));
    if (!has_content) return;
    reader_.Read(entry, [&](std::string_view bytes) {
      Require(archive_write_data(archive_.get(), bytes.data(), bytes.size()));
    });
  }

  const ContentReader::Sink& sink_;
  std::exception_ptr failure_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_write_new(), archive_write_free};
  ContentReader reader_;
  std::map<const ContentLocation*, std::string> first_name_of_content_;
};

}  // namespace

void WriteTar(const FileTree& tree, const std::function<void(std::string_view)>& sink) {
  TarWriter writer(sink);
  for (const auto& [path, entry] : tree) writer.Add(path, entry);
  writer.Finish();
}

}  // namespace dsec::envspec
