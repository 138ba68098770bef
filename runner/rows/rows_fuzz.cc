// Fuzzes the readers of rows. If the input is one JSON array of objects, the rows must equal those
// objects.

#include <nlohmann/json.hpp>

#include "base/testing/fuzz.h"
#include "runner/rows/row_reader.h"

namespace dsec {

void FuzzRows(std::string_view input) {
  const runner::RowFile file;
  Json rows;
  const runner::RowVisitor visit = [&](const runner::Row& row) { rows.push_back(row.fields); };
  const auto read = [&](const std::unique_ptr<runner::RowReader>& reader) {
    rows = Json::array();
    return Succeeds([&] {
      reader->Feed(WithoutByteOrderMark(input));
      reader->Finish();
    });
  };
  read(runner::MakeCsvReader(file, ',', visit));
  const bool is_read =
      read(runner::MakeJsonReader(file, runner::JsonLineBreakPolicy::kAnyLineBreaks, visit));
  FuzzAssert(Dump(ParseJson(Dump(rows))) == Dump(rows), "JSON changes when it is read again");

  const Json whole = ParseJson(input);
  if (Contains(input, {"\0", 1})) return;  // The JSON library treats NUL as the end of input.
  if (whole.is_array() && std::ranges::all_of(whole, &Json::is_object)) {
    FuzzAssert(is_read && rows == whole, "an array was cut into other rows than it has");
  }
}

}  // namespace dsec
