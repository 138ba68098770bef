// Parses the times of RFC 3339, as the APIs of AWS and Kubernetes write them.

#pragma once

#include <optional>
#include <string>

namespace dsec::inline base {

// Turns "2024-05-01T12:00:00.000Z" or "2024-05-01T12:00:00+00:00" into whole seconds since 1970. A
// time without a zone is in UTC.
std::optional<double> ParseIsoTime(const std::string& text);

}  // namespace dsec::inline base
