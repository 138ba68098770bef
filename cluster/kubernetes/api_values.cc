#include "cluster/kubernetes/api_values.h"

#include <nlohmann/json.hpp>

#include "base/codec/iso_time.h"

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
  return ParseIsoTime(TextAt(object, pointer));
}

}  // namespace dsec::cluster
