// The layer that a COPY, an ADD or a WORKDIR makes, worked out from trees with no sandbox.

#pragma once

#include <optional>
#include <string>

#include "envspec/store/stack.h"

namespace dsec::dockerfile {

struct Owner {
  uint32_t uid = 0;
  uint32_t gid = 0;

  // "user", "user:group" or their numbers, by the accounts in `image`. Throws kInvalid.
  static Owner Of(const std::string& text, const Stack& image);
};

class Copy {
 public:
  struct Options {
    std::string dest;  // Absolute, and ending in a slash if it was written so.
    std::optional<Owner> owner;
    std::optional<uint32_t> mode;
  };

  // `image` must outlive this.
  Copy(const Stack& image, Options options) : image_(image), options_(std::move(options)) {}

  // The paths in `source` that `pattern` names. Throws kInvalid if it is no glob and there is none.
  static std::vector<std::string> Match(const Stack& source, const std::string& pattern);

  // A file, or the content of a folder. A link at `path` itself is followed, within `source`.
  void Add(const Stack& source, const std::string& path);
  void AddFile(const std::string& name, Entry file);

  Tree Finish() { return std::move(layer_); }

 private:
  void Place(const std::string& path, Entry entry);
  void MakeWayTo(const std::string& folder);

  const Stack& image_;
  Options options_;
  Tree layer_;
  int files_ = 0;
};

}  // namespace dsec::dockerfile
