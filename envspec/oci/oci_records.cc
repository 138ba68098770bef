#include "envspec/oci/oci_records.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/codec/json.h"

namespace dsec::envspec {
namespace {

void EraseEmptyMembers(Json& json) {
  if (!json.is_structured()) return;
  for (auto member = json.begin(); member != json.end();) {
    EraseEmptyMembers(*member);
    const bool is_empty = member->is_string() ? member->get_ref<const std::string&>().empty()
                                              : member->empty() && !member->is_array();
    if (is_empty) {
      member = json.erase(member);
    } else {
      ++member;
    }
  }
}

}  // namespace

std::string OciManifest::Text() const {
  Json json;
  WriteJson(json, *this);
  EraseEmptyMembers(json);
  return Dump(json);
}

void RequireOciDigest(const Digest& expected, const Digest& actual) {
  if (expected == actual) return;
  throw Error(Code::kInvalid, fmt::format("the content of {:.100} is damaged: its digest is {}",
                                          expected.text, actual.text));
}

}  // namespace dsec::envspec
