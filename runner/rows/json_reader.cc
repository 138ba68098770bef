// Reads rows from JSON Lines, from one JSON array, or from JSON objects that follow each other.

#include <algorithm>
#include <deque>
#include <future>
#include <mutex>
#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/codec/json_repair.h"
#include "runner/rows/row_reader.h"

namespace dsec::runner {
namespace {

Json ParseRow(std::string_view text, bool allows_non_finite) {
  constexpr const char* kHint =
      "the file must be UTF-8, with one JSON object on each line or one array of them, and no "
      "NaN";
  Json fields;
  try {
    fields = allows_non_finite ? ParseJson(ReplaceNonFiniteNumbers(text)) : ParseJson(text);
  } catch (const Error& error) {
    throw Error(error.code(), error.message(), kHint);
  }
  if (fields.is_object()) return fields;
  throw Error(Code::kInvalid, fmt::format("expected an object, found {}", fields.type_name()),
              kHint);
}

// Parses rows ahead on another thread, because parsing takes half of the loading time. Rows and
// errors are still delivered in file order.
class RowParser {
 public:
  RowParser(const RowFile& file, const RowVisitor& visit) : file_(file), visit_(visit) {}

  void Add(int64_t line, std::string_view text) {
    filling_.push_back({.line = line, .text = std::string(text)});
    filled_ += text.size() + sizeof(Item);
    if (filled_ < kBatch.count) return;
    // Wait for a huge row to be processed, so that it is not in memory together with later rows.
    Dispatch(filled_ < 4 * kBatch.count ? kMaxBatchesAhead : 0);
  }

  void Flush() { Dispatch(0); }

  [[noreturn]] void FailAtLine(int64_t line, const Error& error) {
    Flush();
    throw error.Within(Where(line));
  }

 private:
  static constexpr Bytes kBatch = KiB(512);
  static constexpr size_t kMaxBatchesAhead = 16;

  struct Item {
    int64_t line = 0;
    std::string text;
    Json fields;
    std::exception_ptr failure;
  };

  std::vector<Item> Parse(std::vector<Item> items) {
    const std::lock_guard lock(parse_mutex_);
    for (Item& item : items) {
      try {
        item.fields = ParseRow(item.text, file_.allows_non_finite);
      } catch (const Error&) {
        item.failure = std::current_exception();
      }
    }
    return items;
  }

  [[nodiscard]] std::string Where(int64_t line) const {
    return fmt::format("{}:{}", file_.name, line);
  }

  void Dispatch(size_t ahead) {
    parsing_.push_back(
        std::async(std::launch::async, &RowParser::Parse, this, std::exchange(filling_, {})));
    filled_ = 0;
    for (; parsing_.size() > ahead; parsing_.pop_front()) {
      for (const Item& item : parsing_.front().get()) {
        Within(Where(item.line), [&] {
          if (item.failure) std::rethrow_exception(item.failure);
          visit_({.line = item.line, .text = item.text, .fields = item.fields});
        });
      }
    }
  }

  const RowFile& file_;
  const RowVisitor& visit_;
  std::vector<Item> filling_;
  size_t filled_ = 0;
  // Parse one batch at a time: more threads would only take CPU time from the visitor.
  std::mutex parse_mutex_;
  std::deque<std::future<std::vector<Item>>> parsing_;
};

// Splits a stream into rows without parsing them, and hands them to a RowParser.
class JsonReader final : public RowReader {
 public:
  JsonReader(const RowFile& file, JsonLineBreakPolicy layout, const RowVisitor& visit)
      : parser_(file, visit), layout_(layout) {}

  void Feed(std::string_view bytes) override {
    while (!bytes.empty()) {
      const size_t length = state_ == State::kLines ? FeedLine(bytes) : FeedNested(bytes);
      if (length > 0 && bytes[length - 1] == '\n') ++line_;
      bytes.remove_prefix(length);
      // Whitespace counts too, so that a compressed file of nothing but whitespace fails early.
      since_row_ += length;
      if (since_row_ > kLargestRow.count) {
        FailAtLine({Code::kTooLarge, "a row is larger than " + Format(kLargestRow)});
      }
    }
  }

  void Finish() override {
    if (state_ == State::kArray)
      FailAtLine({Code::kInvalid, "the file ends inside its JSON array"});
    Emit();
    parser_.Flush();
  }

  // The line is the one on which the current row starts.
  [[noreturn]] void FailAtLine(const Error& error) override {
    parser_.FailAtLine(row_.empty() ? line_ : row_line_, error);
  }

 private:
  enum class State : uint8_t { kStart, kLines, kObjects, kArray, kAfterArray };

  // Each of these Feed functions returns the number of bytes that it consumed.
  size_t FeedLine(std::string_view bytes) {
    const size_t length = std::min(bytes.find('\n'), bytes.size() - 1) + 1;
    row_line_ = line_;
    row_ += bytes.substr(0, length);
    if (row_.ends_with('\n')) Emit();
    return length;
  }

  size_t FeedNested(std::string_view bytes) {
    if (!in_string_ || escaped_ || bytes[0] == '"') return FeedByte(bytes[0]);
    const std::string_view run = bytes.substr(0, bytes.find('"'));
    escaped_ = (run.size() - (run.find_last_not_of('\\') + 1)) % 2 == 1;
    row_ += run;
    return run.size();
  }

  size_t FeedByte(char c) {
    if (row_.empty() && (c == ' ' || c == '\t' || c == '\r' || c == '\n')) return 1;
    if (state_ == State::kAfterArray) {
      FailAtLine({Code::kInvalid, "there is more text after the JSON array",
                  "each line of JSON Lines must be an object"});
    }
    if (state_ == State::kStart) {
      const bool may_span_lines = c == '{' && layout_ == JsonLineBreakPolicy::kAnyLineBreaks;
      state_ = may_span_lines ? State::kObjects : State::kLines;
      if (c == '[') state_ = State::kArray;
      return c == '[' ? 1 : 0;
    }
    if (in_string_) {
      in_string_ = escaped_ || c != '"';
      escaped_ = !escaped_ && c == '\\';
    } else if (depth_ <= 0 && state_ == State::kObjects && c == '\n') {
      Emit();
      return 1;
    } else if (depth_ == 0 && state_ == State::kArray && (c == ',' || c == ']')) {
      Emit();
      if (c == ']') state_ = State::kAfterArray;
      return 1;
    } else {
      in_string_ = c == '"';
      depth_ += static_cast<int>(c == '{' || c == '[') - static_cast<int>(c == '}' || c == ']');
    }
    if (row_.empty()) row_line_ = line_;
    row_ += c;
    return 1;
  }

  void Emit() {
    if (const std::string_view text = Trim(row_); !text.empty()) {
      parser_.Add(row_line_, text);
      since_row_ = 0;
    }
    row_.clear();
  }

  RowParser parser_;
  JsonLineBreakPolicy layout_;
  State state_ = State::kStart;
  std::string row_;
  size_t since_row_ = 0;
  int64_t line_ = 1;
  int64_t row_line_ = 1;
  int depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace

std::unique_ptr<RowReader> MakeJsonReader(const RowFile& file, JsonLineBreakPolicy layout,
                                          const RowVisitor& visit) {
  return std::make_unique<JsonReader>(file, layout, visit);
}

}  // namespace dsec::runner
