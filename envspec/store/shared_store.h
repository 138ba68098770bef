// The store that machines share, DSEC_STORE: a folder or a URL with the layout of a local store.
//
//   format, images/DIGEST, names/NAME/VERSION, layers/DIGEST/{erofs,index}
//   layers/DIGEST/profile   the chunks that a first run read
//
// It is trusted only for what a name means: all else is checked against digests. Every call blocks.

#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/file.h"
#include "base/web_file.h"

namespace dsec {

inline constexpr int kFetchTries = 5;

// A failure throws kUnavailable, or kForbidden.
class SharedStore {
 public:
  // Touches nothing yet.
  static std::shared_ptr<SharedStore> At(const std::string& location);

  virtual ~SharedStore() = default;

  // Empty if there is no such file.
  virtual std::optional<std::string> Get(const std::string& path,
                                         std::optional<ByteRange> range) = 0;
  // Readers see the old file or the whole new one.
  virtual void Put(const std::string& path, const Fd& file) = 0;

  // The whole file. It tries a few times while the store is away.
  std::optional<std::string> Get(const std::string& path);
  void PutText(const std::string& path, std::string_view text) {
    Put(path, SealedFile("text", text));
  }
};

}  // namespace dsec
