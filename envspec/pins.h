// A spec's lock file: what the image tags and git revisions in it resolved to.

#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/error.h"
#include "base/file.h"

namespace dsec {

enum class Pinning : uint8_t {
  kFollow,  // Uses the pins that there are, and leaves the file alone.
  kRecord,  // Also makes the file list just the pins of this build.
  kExtend,  // Also adds them to it; for a spec that was changed on the command line.
  kUpdate,  // Resolves everything anew, and records that.
  kLocked,  // Fails unless the file lists just the pins of this build.
};

class Pins {
 public:
  // Without a file, nothing is pinned.
  Pins(Path file, Pinning pinning);

  // The pin for `key` in `table`, or else what `resolve` gives.
  std::string Of(const std::string& table, const std::string& key,
                 const std::function<std::string()>& resolve);
  // After the build.
  void Settle() const;

 private:
  using Tables = std::map<std::string, std::map<std::string, std::string>>;

  [[nodiscard]] Error Stale(const std::string& cause) const;

  Path file_;
  Pinning pinning_;
  Tables listed_;
  Tables used_;
};

}  // namespace dsec
