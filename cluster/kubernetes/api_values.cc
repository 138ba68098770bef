#include "cluster/kubernetes/api_values.h"

#include <cstring>
#include <ctime>

#include <nlohmann/json.hpp>

namespace dsec::cluster {

const Json& ValueAt(const Json& object, std::string_view pointer) {
  static const Json kAbsent;
  const Json::json_pointer place{std::string(pointer)};
  return object.contains(place) ? object.at(place) : kAbsent;
}

std::string TextAt(const Json& object, const std::string& pointer) {
  const Json& value = ValueAt(object, pointer);
  return value.is_string() ? value.get<std::string>() : "";
}

std::optional<double> TimeAt(const Json& object, const std::string& pointer) {
  const std::string text = TextAt(object, pointer);
  std::tm time{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  if (rest == nullptr || strptime(rest + strspn(rest, ".0123456789"), "%z", &time) == nullptr) {
    return std::nullopt;
  }
  const int64_t offset = time.tm_gmtoff;  // timegm resets it.
  return static_cast<double>(timegm(&time) - offset);
}

}  // namespace dsec::cluster
