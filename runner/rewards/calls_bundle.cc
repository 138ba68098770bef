#include "runner/rewards/calls_bundle.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "runner/rewards/reward.h"

namespace dsec::runner {

const std::string& CallsRewardPackageCache::For(const Sandbox& sandbox, const std::string& python) {
  Bundle& bundle = bundles_[{sandbox.info().digest, python}];
  const auto turn = bundle.compiling.Take();
  if (!bundle.zip.empty()) return bundle.zip;

  std::map<std::string, std::string> package = CallsSources();
  const std::string compiler = package.extract("make_bundle.py").mapped();
  ExecResult result = sandbox.Exec(
      {.argv = {python, "-I", "-c", compiler}, .input = Dump(Json(package)), .timeout = 5min});
  if (!result.ok()) {
    throw MissingRewardError{fmt::format("the calls reward cannot use '{}' ({}): {:.300}", python,
                                         result.Describe(), LastLine(result.err.Text()))};
  }
  bundle.zip = std::move(result.out.head);
  return bundle.zip;
}

std::string CallsRewardPackageCache::Find(const Digest& image, const std::string& python) const {
  const auto found = bundles_.find({image, python});
  return found == bundles_.end() ? "" : found->second.zip;
}

}  // namespace dsec::runner
