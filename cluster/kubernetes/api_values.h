// Reads values from the JSON objects of Kubernetes's API, in which almost any member may be absent
// or null.

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/codec/json.h"

namespace dsec::cluster {

// `pointer` is a JSON pointer, such as "/metadata/name". These return null and "" if it is absent.
const Json& ValueAt(const Json& object, std::string_view pointer);
std::string TextAt(const Json& object, const std::string& pointer);

// Reads an RFC 3339 time, as seconds since 1970.
std::optional<double> TimeAt(const Json& object, const std::string& pointer);

}  // namespace dsec::cluster
