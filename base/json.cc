#include "base/json.h"

#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace dsec {
namespace {

// The next quote after `start` that no odd run of backslashes escapes, or else the end.
size_t EndOfString(std::string_view text, size_t start) {
  for (size_t at = text.find('"', start + 1); at < text.size(); at = text.find('"', at + 1)) {
    if ((at - text.find_last_not_of('\\', at - 1)) % 2 == 1) return at;
  }
  return text.size();
}

// The library prints and copies by recursion, and searches an ordered object member by member.
void RequireModestShape(std::string_view text) {
  constexpr size_t kDeepest = 100;
  constexpr size_t kWidest = 20'000;
  std::vector<size_t> members = {0};
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      i = EndOfString(text, i);
    } else if (c == '{' || c == '[') {
      if (members.size() > kDeepest) {
        throw Error(Code::kTooLarge, fmt::format("JSON nested more than {} deep", kDeepest));
      }
      members.push_back(0);
    } else if ((c == '}' || c == ']') && members.size() > 1) {
      members.pop_back();
    } else if (c == ':' && ++members.back() > kWidest) {
      throw Error(Code::kTooLarge, fmt::format("a JSON object of more than {} keys", kWidest));
    }
  }
}

void RequireType(const Json& json, bool holds, std::string_view wanted) {
  if (!holds) {
    throw Error(Code::kInvalid, fmt::format("expected {}, found {}", wanted, json.type_name()));
  }
}

}  // namespace

Json ParseJson(std::string_view text) {
  RequireModestShape(text);
  try {
    return Json::parse(text);
  } catch (const Json::exception& failure) {
    // "[json.exception.…] parse error at …: syntax error while … - CAUSE; last read: '…'"
    std::string_view cause = failure.what();
    cause = cause.substr(0, cause.find("; last read"));
    const size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find("] ") + 2);
    throw Error(Code::kInvalid, fmt::format("invalid JSON: {:.200}", cause));
  }
}

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

namespace json_internal {

std::string Build(const std::function<void(Json&)>& fill) {
  Json json;
  fill(json);
  return Dump(json);
}

void Set(Json& json, bool value) { json = value; }
void Set(Json& json, int64_t value) { json = value; }
void Set(Json& json, double value) { json = value; }
void Set(Json& json, std::string_view value) { json = value; }
void Set(Json& json, const RawJson& value) {
  json = value.text.empty() ? Json() : ParseJson(value.text);
}
void SetBinary(Json& json, const std::string& bytes) { json = EncodeBase64(bytes); }
void SetBinary(Json& json, const std::map<std::string, std::string>& named) {
  MakeObject(json);
  for (const auto& [name, bytes] : named) SetBinary(Member(json, name), bytes);
}
void MakeList(Json& json) { json = Json::array(); }
void MakeObject(Json& json) { json = Json::object(); }
Json& Append(Json& list) { return list.emplace_back(); }
Json& Member(Json& object, std::string_view key) { return object[std::string(key)]; }

void Visit(std::string_view text, const std::function<void(const Json&)>& read) {
  read(ParseJson(text));
}

bool IsNull(const Json& json) { return json.is_null(); }

bool AsBool(const Json& json) {
  RequireType(json, json.is_boolean(), "true or false");
  return json.get<bool>();
}

int64_t AsInteger(const Json& json) {
  RequireType(json, json.is_number_integer(), "a whole number");
  return json.get<int64_t>();
}

double AsNumber(const Json& json) {
  RequireType(json, json.is_number(), "a number");
  return json.get<double>();
}

const std::string& AsString(const Json& json) {
  RequireType(json, json.is_string(), "a string");
  return json.get_ref<const std::string&>();
}

void ReadBinary(const Json& json, std::string& bytes) { bytes = DecodeBase64(AsString(json)); }

void ReadBinary(const Json& json, std::map<std::string, std::string>& named) {
  ForEachMember(json,
                [&](const std::string& name, const Json& item) { ReadBinary(item, named[name]); });
}

void ForEachItem(const Json& list, const std::function<void(const Json&)>& read) {
  RequireType(list, list.is_array(), "a list");
  for (const Json& item : list) read(item);
}

void ForEachMember(const Json& object,
                   const std::function<void(const std::string&, const Json&)>& read) {
  RequireType(object, object.is_object(), "an object");
  for (const auto& member : object.get_ref<const Json::object_t&>()) {
    Within(member.first, [&] { read(member.first, member.second); });
  }
}

}  // namespace json_internal
}  // namespace dsec
