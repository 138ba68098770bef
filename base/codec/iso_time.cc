#include "base/codec/iso_time.h"

#include <cstring>
#include <ctime>

namespace dsec::inline base {

std::optional<double> ParseIsoTime(const std::string& text) {
  std::tm time{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  if (rest == nullptr) return std::nullopt;
  strptime(rest + strspn(rest, ".0123456789"), "%z", &time);
  const auto offset = time.tm_gmtoff;  // timegm resets it.
  return static_cast<double>(timegm(&time) - offset);
}

}  // namespace dsec::inline base
