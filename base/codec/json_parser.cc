// ParseJson of json.h. Boost.JSON reads the text, since it is several times as fast as the parser
// of the library that holds the document.

#include <charconv>
#include <cmath>
#include <span>
#include <vector>

#include <boost/json/basic_parser_impl.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/codec/json.h"
#include "base/codec/json_repair.h"

namespace dsec::inline base {
namespace {

// These limits exist because the library prints and copies recursively, and searches an ordered
// object linearly.
constexpr size_t kDeepestJson = 100;
constexpr size_t kWidestJsonObject = 1'000'000;
// Two bytes of text can become 64 in memory.
constexpr size_t kMostJsonValues = 10'000'000;

// Builds a document from values in the order of the text. An object gets its members only when it
// is complete: each time one grows, it copies them all, because their keys cannot be moved.
class DocumentBuilder {
 public:
  DocumentBuilder() { pending_.reserve(32); }

  Json Take() { return std::move(pending_.back().second); }

  void SetKey(std::string key) {
    if (pending_.size() - open_.back() >= kWidestJsonObject) {
      throw Error(Code::kTooLarge,
                  fmt::format("a JSON object of more than {} keys", kWidestJsonObject));
    }
    key_ = std::move(key);
  }

  void Add(Json value) {
    PushPending(std::move(value));
    FinishValue();
  }

  void Open(Json::value_t type) {
    if (open_.size() == kDeepestJson) {
      throw Error(Code::kTooLarge, fmt::format("JSON nested more than {} deep", kDeepestJson));
    }
    PushPending(type);
    open_.push_back(pending_.size());
  }

  void Close() {
    if (innermost().is_object()) MoveMembersIntoObject();
    pending_.resize(open_.back());
    open_.pop_back();
    FinishValue();
  }

 private:
  using Entry = std::pair<std::string, Json>;  // The key is empty outside an object.

  Json& innermost() { return pending_[open_.back() - 1].second; }

  void PushPending(Json value) {
    if (++values_ > kMostJsonValues) {
      throw Error(Code::kTooLarge, fmt::format("JSON of more than {} values", kMostJsonValues));
    }
    pending_.emplace_back(std::exchange(key_, {}), std::move(value));
  }

  // Called when the last pending value is complete. If its parent is a list, moves it there.
  void FinishValue() {
    if (open_.empty() || !innermost().is_array()) return;
    innermost().push_back(std::move(pending_.back().second));
    pending_.pop_back();
  }

  // A repeated key keeps its first position and its last value.
  void MoveMembersIntoObject() {
    constexpr size_t kMostSearched = 32;
    const auto entries = std::span(pending_).subspan(open_.back());
    auto& object = innermost().get_ref<Json::object_t&>();
    object.reserve(entries.size());
    std::map<std::string, size_t> places;
    for (Entry& entry : entries) {
      const size_t place = entries.size() <= kMostSearched
                               ? static_cast<size_t>(object.find(entry.first) - object.begin())
                               : places.try_emplace(entry.first, object.size()).first->second;
      if (place == object.size()) {
        object.emplace_back(std::move(entry));
      } else {
        std::next(object.begin(), place)->second = std::move(entry.second);
      }
    }
  }

  // Each open container. An open object is followed by its members so far.
  std::vector<Entry> pending_;
  // For each open container, the index in `pending_` where its entries begin.
  std::vector<size_t> open_;
  size_t values_ = 0;
  std::string key_;
};

// `estimate` is Boost.JSON's value, whose last digits may be wrong.
Json NumberOfText(const std::string& text, double estimate) {
  if (text.find_first_of(".eE") == std::string::npos)
    return Json::binary({text.begin(), text.end()});
  double exact = estimate;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), exact);
  if (result.ec == std::errc() || std::abs(estimate) < 1) return exact;
  throw Error(Code::kInvalid, "invalid JSON: a number is too large");
}

// Passes the parser's events to a DocumentBuilder. Boost.JSON requires these names.
// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter)
class ParserEvents {
 public:
  using Failure = boost::json::error_code;
  using Text = boost::json::string_view;

  static constexpr size_t max_array_size = SIZE_MAX;
  static constexpr size_t max_object_size = SIZE_MAX;
  static constexpr size_t max_string_size = SIZE_MAX;
  static constexpr size_t max_key_size = SIZE_MAX;

  DocumentBuilder& document() { return document_; }

  static bool on_document_begin(Failure&) { return true; }
  static bool on_document_end(Failure&) { return true; }
  static bool on_comment_part(Text, Failure&) { return true; }
  static bool on_comment(Text, Failure&) { return true; }

  bool on_array_begin(Failure&) { return Open(Json::value_t::array); }
  bool on_object_begin(Failure&) { return Open(Json::value_t::object); }
  bool on_array_end(size_t, Failure&) { return Close(); }
  bool on_object_end(size_t, Failure&) { return Close(); }

  bool on_key_part(Text part, size_t, Failure&) { return AddPart(part); }
  bool on_string_part(Text part, size_t, Failure&) { return AddPart(part); }
  bool on_number_part(Text part, Failure&) { return AddPart(part); }

  bool on_key(Text last, size_t, Failure&) {
    document_.SetKey(Complete(last));
    return true;
  }

  bool on_string(Text last, size_t, Failure&) { return Add(Complete(last)); }
  bool on_int64(int64_t value, Text, Failure&) {
    return value < 0 ? Add(value) : Add(static_cast<uint64_t>(value));
  }
  bool on_uint64(uint64_t value, Text, Failure&) { return Add(value); }
  bool on_double(double value, Text last, Failure&) {
    return Add(NumberOfText(Complete(last), value));
  }
  bool on_bool(bool value, Failure&) { return Add(value); }
  bool on_null(Failure&) { return Add(nullptr); }

 private:
  bool Open(Json::value_t type) {
    document_.Open(type);
    return true;
  }

  bool Close() {
    document_.Close();
    return true;
  }

  bool Add(Json value) {
    parts_.clear();
    document_.Add(std::move(value));
    return true;
  }

  bool AddPart(Text part) {
    parts_.append(part.data(), part.size());
    return true;
  }

  std::string Complete(Text last) {
    AddPart(last);
    return std::exchange(parts_, {});
  }

  DocumentBuilder document_;
  std::string parts_;  // Of the key, string or number that is being read.
};
// NOLINTEND(readability-identifier-naming, readability-named-parameter)

}  // namespace

Json ParseJson(std::string_view text) {
  text = WithoutByteOrderMark(text);
  boost::json::parse_options options;
  options.max_depth = kDeepestJson + 1;
  boost::json::basic_parser<ParserEvents> parser(options);
  boost::json::error_code failure;
  const size_t parsed = parser.write_some(/*more=*/false, text.data(), text.size(), failure);
  if (!failure && parsed < text.size()) failure = boost::json::error::extra_data;
  if (!failure) return parser.handler().document().Take();
  // JSON's grammar allows half a surrogate pair, but the library refuses it.
  if (const std::string repaired = ReplaceLoneSurrogates(text); repaired != text) {
    return ParseJson(repaired);
  }
  throw Error(Code::kInvalid,
              fmt::format("invalid JSON: {} at byte {}", failure.message(), parsed + 1));
}

}  // namespace dsec::inline base
