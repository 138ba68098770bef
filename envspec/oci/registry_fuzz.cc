// Fuzzes the parsers behind registries and S3: challenges, AWS's INI files and times.

#include "base/codec/iso_time.h"
#include "base/testing/fuzz.h"
#include "base/text.h"
#include "envspec/oci/registry_session.h"
#include "envspec/remote/aws_settings.h"

namespace dsec {

void FuzzRegistry(std::string_view input) {
  if (envspec::ParseAuthChallenge(input, "bearer")) {
    FuzzAssert(MentionsAny(input, {"bearer"}), "a scheme was found that is not there");
  }
  for (const auto& [key, value] : envspec::ReadIniSection(input, "a")) {
    FuzzAssert(Contains(input, value) && !Contains(value, "\n"), "a value is not as written");
  }
  ParseIsoTime(std::string(input));
}

}  // namespace dsec
