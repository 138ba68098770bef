#include "base/codec/json.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace dsec::inline base {
namespace {

void RequireType(const Json& json, bool holds, std::string_view wanted) {
  if (!holds) {
    throw Error(Code::kInvalid, fmt::format("expected {}, found {}", wanted,
                                            IsNumber(json) ? "number" : json.type_name()));
  }
}

// Whether `text` is printable ASCII that needs no escape. It has no early exit, so that the
// compiler can test many bytes at once.
bool NeedsNoEscape(std::string_view text) {
  constexpr size_t kBlock = 32;
  const auto needs_escape = [](uint8_t c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; };
  uint8_t found = 0;
  for (; text.size() >= kBlock; text.remove_prefix(kBlock)) {
    for (const char c : text.substr(0, kBlock)) found |= static_cast<uint8_t>(needs_escape(c));
  }
  return found == 0 && std::ranges::none_of(text, needs_escape);
}

// The library cannot print long integers, and is slow to print strings. It prints the rest.
class JsonPrinter {
 public:
  explicit JsonPrinter(bool only_ascii) : only_ascii_(only_ascii) {}

  std::string Print(const Json& json) && {
    Append(json);
    return std::move(text_);
  }

 private:
  void Append(const Json& json) {
    if (json.is_structured()) {
      AppendContainer(json);
    } else if (json.is_string()) {
      AppendString(json.get_ref<const std::string&>());
    } else if (json.is_binary()) {
      text_.append(json.get_binary().begin(), json.get_binary().end());
    } else if (json.is_null()) {
      text_ += "null";
    } else {
      AppendByLibrary(json);
    }
  }

  void AppendContainer(const Json& json) {
    text_ += json.is_array() ? '[' : '{';
    for (auto it = json.begin(); it != json.end(); ++it) {
      if (it != json.begin()) text_ += ',';
      if (json.is_object()) {
        AppendString(it.key());
        text_ += ':';
      }
      Append(*it);
    }
    text_ += json.is_array() ? ']' : '}';
  }

  void AppendString(const std::string& value) {
    if (NeedsNoEscape(value)) {
      text_.append(1, '"').append(value) += '"';
    } else {
      AppendByLibrary(value);
    }
  }

  void AppendByLibrary(const Json& json) {
    text_ += json.dump(-1, ' ', only_ascii_, Json::error_handler_t::replace);
  }

  bool only_ascii_;
  std::string text_;
};

}  // namespace

std::string Dump(const Json& json) { return JsonPrinter(/*only_ascii=*/false).Print(json); }
std::string DumpAsAscii(const Json& json) { return JsonPrinter(/*only_ascii=*/true).Print(json); }

bool IsNumber(const Json& json) { return json.is_number() || json.is_binary(); }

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

// Appends without searching, since the keys of a record or a map are distinct. Capacity is reserved
// because growing would copy the members.
Json& Member(Json& object, std::string_view key) {
  constexpr size_t kMostFields = 16;
  auto& members = object.get_ref<Json::object_t&>();
  members.reserve(kMostFields);
  return members.emplace_back(key, nullptr).second;
}

void Visit(std::string_view text, const std::function<void(const Json&)>& read) {
  read(ParseJson(text));
}

bool IsNull(const Json& json) { return json.is_null(); }

bool AsBool(const Json& json) {
  RequireType(json, json.is_boolean(), "true or false");
  return json.get<bool>();
}

int64_t AsInteger(const Json& json) {
  if (json.is_binary() || (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)) {
    throw Error(Code::kInvalid, "out of range");
  }
  RequireType(json, json.is_number_integer(), "a whole number");
  return json.get<int64_t>();
}

double AsNumber(const Json& json) {
  RequireType(json, IsNumber(json), "a number");
  return json.is_binary() ? ParseNumber<double>(Dump(json)).value_or(0) : json.get<double>();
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
}  // namespace dsec::inline base
