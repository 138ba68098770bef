#include "sdk/api/network.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/codec/fields.h"

namespace dsec {

std::string Network::Describe() const {
  if (mode != NetworkMode::kAllowlist) return std::string(NameOf(mode));
  return allow.empty() ? "none" : fmt::format("{}", fmt::join(allow, ", "));
}

}  // namespace dsec
