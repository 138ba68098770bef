#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/ip.h"

namespace dsec {

// One entry of an allowlist.
struct NetworkRule {
  enum class Kind : uint8_t {
    kPublic,      // "public"
    kService,     // "pypi"
    kName,        // "example.org"
    kSubdomains,  // "*.example.org", whose `name` is ".example.org"
    kRange,       // "10.0.0.5", "10.0.0.0/8", "[fd00::1]:80", "localhost:8000"
  };

  Kind kind = Kind::kPublic;
  std::string name;  // In lower case.
  IpRange range;
  std::optional<uint16_t> port;  // Any, if empty.

  // Throws kInvalid.
  static NetworkRule Parse(std::string_view entry);
};

// Whether `name`, in lower case, is one that a host can have.
bool IsHostName(std::string_view name);

}  // namespace dsec
