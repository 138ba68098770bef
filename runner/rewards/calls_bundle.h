// The Python package that carries calls between the two sandboxes of the `calls` reward, as one zip
// file. Its sources are in calls/, and both sandboxes get it as their Python library.

#pragma once

#include <map>
#include <string>

#include "base/fiber/semaphore.h"
#include "sdk/client.h"

namespace dsec::runner {

// The files of calls/, by their paths there.
const std::map<std::string, std::string>& CallsSources();

// Compiling the package takes longer than most tests do, so it is done once for each image.
class CallsRewardPackageCache {
 public:
  // `sandbox` must have none of the agent's changes. Throws MissingRewardError if `python` cannot
  // compile.
  const std::string& For(const Sandbox& sandbox, const std::string& python);
  // Empty until For has returned for a sandbox of `image`.
  [[nodiscard]] std::string Find(const Digest& image, const std::string& python) const;

 private:
  struct Bundle {
    Semaphore compiling;
    std::string zip;
  };

  std::map<std::pair<Digest, std::string>, Bundle> bundles_;  // By image and interpreter.
};

}  // namespace dsec::runner
