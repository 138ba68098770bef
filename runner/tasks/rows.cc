#include "runner/tasks/rows.h"

#include <algorithm>
#include <memory>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <zlib.h>

#include "runner/manifest/template.h"

namespace dsec {
namespace {

constexpr Bytes kLargestRow = MiB(128);

// Cuts a stream into rows without parsing them.
class RowCutter {
 public:
  explicit RowCutter(const std::function<void(const Row&)>& visit) : visit_(visit) {}

  void Feed(std::string_view bytes) {
    while (!bytes.empty()) {
      const size_t length = state_ == State::kLines ? FeedLine(bytes) : FeedByte(bytes[0]);
      if (length > 0 && bytes[length - 1] == '\n') ++line_;
      bytes.remove_prefix(length);
      // Blanks count too, so that a compressed file of nothing but blanks ends soon.
      since_row_ += length;
      if (since_row_ > kLargestRow.count) {
        throw Error(Code::kTooLarge, "a row is larger than " + Format(kLargestRow));
      }
    }
  }

  void Finish() {
    if (state_ == State::kArray) throw Error(Code::kInvalid, "the file ends inside its JSON array");
    Emit();
  }

  // Where the row in hand starts.
  [[nodiscard]] int64_t line() const { return row_.empty() ? line_ : row_line_; }

 private:
  enum class State : uint8_t { kStart, kLines, kArray, kAfterArray };

  // Both return how many bytes they took.
  size_t FeedLine(std::string_view bytes) {
    const size_t length = std::min(bytes.find('\n'), bytes.size() - 1) + 1;
    row_line_ = line_;
    row_ += bytes.substr(0, length);
    if (row_.ends_with('\n')) Emit();
    return length;
  }

  size_t FeedByte(char c) {
    if (row_.empty() && (c == ' ' || c == '\t' || c == '\r' || c == '\n')) return 1;
    if (state_ == State::kAfterArray) {
      throw Error(Code::kInvalid, "more follows the JSON array",
                  "each line of JSON Lines must be an object");
    }
    if (state_ == State::kStart) {
      state_ = c == '[' ? State::kArray : State::kLines;
      return c == '[' ? 1 : 0;
    }
    if (in_string_) {
      in_string_ = escaped_ || c != '"';
      escaped_ = !escaped_ && c == '\\';
    } else if (depth_ == 0 && (c == ',' || c == ']')) {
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
      visit_({.line = row_line_, .text = text, .fields = Parse(text)});
      since_row_ = 0;
    }
    row_.clear();
  }

  static Json Parse(std::string_view text) {
    constexpr const char* kHint =
        "the file must be UTF-8, with one JSON object on each line or one array of them, and no "
        "NaN";
    Json fields;
    try {
      fields = ParseJson(text);
    } catch (const Error& error) {
      throw Error(error.code(), error.message(), kHint);
    }
    if (fields.is_object()) return fields;
    throw Error(Code::kInvalid, fmt::format("expected an object, found {}", fields.type_name()),
                kHint);
  }

  const std::function<void(const Row&)>& visit_;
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

void ForEachRow(const RowFile& file, const std::function<void(const Row&)>& visit) {
  const Fd input = Within(file.where, [&] { return OpenInput(file.path); });
  // zlib passes a file that is not compressed through as it is.
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> stream(
      gzopen(PathOf(input.get()).c_str(), "rbe"), gzclose);
  if (!stream) throw SystemError("read", file.name);
  RowCutter cutter(visit);
  try {
    std::string buffer(KiB(256).count, '\0');
    for (bool first = true;; first = false) {
      const int count = gzread(stream.get(), buffer.data(), buffer.size());
      if (count <= 0) break;
      const std::string_view bytes(buffer.data(), count);
      cutter.Feed(first ? WithoutByteOrderMark(bytes) : bytes);
    }
    int status = Z_OK;
    gzerror(stream.get(), &status);
    if (status != Z_OK) throw Error(Code::kInvalid, "the compressed file is damaged or cut short");
    cutter.Finish();
  } catch (const Error& error) {
    throw error.Within(fmt::format("{}:{}", file.name, cutter.line()));
  }
}

std::string IdAt(const Json& row, const std::string& path) {
  constexpr size_t kLongestId = 1024;
  const Json& value = FieldAt(row, path);
  if (!value.is_string() && !value.is_number()) {
    throw Error(Code::kInvalid, fmt::format("the id '{}' must be a string or a number, not {}",
                                            path, value.type_name()));
  }
  std::string id = value.is_string() ? value.get<std::string>() : Dump(value);
  if (id.empty() || id.size() > kLongestId) {
    throw Error(Code::kInvalid,
                fmt::format("the id '{}' must have 1 to {} bytes", path, kLongestId));
  }
  return id;
}

}  // namespace dsec
