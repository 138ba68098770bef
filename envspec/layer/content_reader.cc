#include "envspec/layer/content_reader.h"

#include <fcntl.h>
#include <linux/openat2.h>

#include <algorithm>

#include "base/error.h"
#include "envspec/layer/remote_layer.h"

namespace dsec::envspec {
namespace {

void EmitZeros(uint64_t count, const ContentReader::Sink& sink) {
  static const std::string kZeros(KiB(64).count, '\0');
  for (uint64_t done = 0; done < count; done += kZeros.size()) {
    sink(std::string_view(kZeros).substr(0, count - done));
  }
}

std::string PathOfContent(const ContentLocation& content) {
  return *content.source / content.relative_path;
}

}  // namespace

void ContentReader::Read(const TreeEntry& entry, const Sink& sink) {
  if (entry.size > 0) ReadRanges(entry, {{.size = entry.size}}, sink);
}

void ContentReader::ReadRanges(const TreeEntry& entry, const DataRanges& ranges, const Sink& sink) {
  if (ranges.empty()) return;
  const ContentLocation& content = *entry.content;
  const Fd own_file = OpenContent(content);
  if (own_file || !content.sparse_data) {
    for (const FileDataExtent& range : ranges) ReadStored(content, own_file, range, sink);
    return;
  }
  auto data = content.sparse_data->begin();
  uint64_t stored_at = 0;  // Where `data` begins among the stored bytes.
  for (const FileDataExtent& range : ranges) {
    uint64_t at = range.offset;
    while (data != content.sparse_data->end() && data->offset < range.end()) {
      const uint64_t start = std::max(at, data->offset);
      const uint64_t end = std::min(range.end(), data->end());
      if (start < end) {
        EmitZeros(start - at, sink);
        ReadStored(content, own_file, {stored_at + (start - data->offset), end - start}, sink);
        at = end;
      }
      if (data->end() > range.end()) break;  // The next range may need the rest of it.
      stored_at += (data++)->size;
    }
    EmitZeros(range.end() - at, sink);
  }
}

Fd ContentReader::OpenContent(const ContentLocation& content) {
  if (source_ != content.source && !content.remote) {
    source_fd_ = Open(*content.source, O_RDONLY);
    source_ = content.source;
  }
  if (content.relative_path.empty()) return {};
  Fd file = TryOpenAt(source_fd_.get(), content.relative_path, O_RDONLY | O_NONBLOCK | O_NOCTTY,
                      RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
  if (!file) throw PathError("read", PathOfContent(content));
  return file;
}

void ContentReader::ReadStored(const ContentLocation& content, const Fd& own_file,
                               FileDataExtent stored, const Sink& sink) {
  buffer_.resize(std::max(buffer_.size(), std::min(stored.size, KiB(256).count)));
  for (uint64_t done = 0; done < stored.size;) {
    const auto piece = std::span(buffer_).first(std::min(stored.size - done, buffer_.size()));
    const uint64_t offset = content.offset + stored.offset + done;
    if (content.remote) {
      content.remote->Read(offset, piece);
    } else if (ReadAt((own_file ? own_file : source_fd_).get(), offset, piece) != piece.size()) {
      throw Error(Code::kConflict,
                  "'" + PathOfContent(content) + "' shrank while it was being read");
    }
    sink({piece.data(), piece.size()});
    done += piece.size();
  }
}

std::string ContentReader::ReadWhole(const TreeEntry& entry) {
  std::string content;
  Read(entry, [&](std::string_view piece) { content += piece; });
  return content;
}

}  // namespace dsec::envspec
