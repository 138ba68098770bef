#include "envspec/store/content_reader.h"

#include <fcntl.h>
#include <linux/openat2.h>

#include <algorithm>

#include "base/error.h"
#include "envspec/store/remote_layer.h"

namespace dsec {

void ContentReader::Read(const Entry& entry, const std::function<void(std::string_view)>& sink) {
  if (entry.size == 0) return;
  const Content& content = *entry.content;
  if (source_ != content.source && !content.remote) {
    source_fd_ = Open(*content.source, O_RDONLY);
    source_ = content.source;
  }
  const auto name = [&] { return (*source_ / content.beneath).native(); };
  Fd own;
  if (!content.beneath.empty()) {
    own = TryOpenAt(source_fd_.get(), content.beneath, O_RDONLY | O_NONBLOCK | O_NOCTTY,
                    RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
    if (!own) throw PathError("read", name());
  }
  buffer_.resize(std::max(buffer_.size(), std::min(entry.size, KiB(256).count)));
  for (uint64_t done = 0; done < entry.size;) {
    const auto piece = std::span(buffer_).first(std::min(entry.size - done, buffer_.size()));
    if (content.remote) {
      content.remote->Read(content.offset + done, piece);
    } else if (ReadAt((own ? own : source_fd_).get(), content.offset + done, piece) !=
               piece.size()) {
      throw Error(Code::kConflict, "'" + name() + "' shrank while it was being read");
    }
    sink({piece.data(), piece.size()});
    done += piece.size();
  }
}

std::string ContentReader::ReadWhole(const Entry& entry) {
  std::string content;
  Read(entry, [&](std::string_view piece) { content += piece; });
  return content;
}

}  // namespace dsec
