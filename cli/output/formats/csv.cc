// Prints results as CSV, for `dsec results --format csv`.

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/output/formats/formats.h"
#include "cli/output/terminal.h"

namespace dsec::cli {
namespace {

// Prevents formula injection. A spreadsheet evaluates a cell that starts with one of = + - @, even
// if the cell is quoted, so an apostrophe is put before that character. In locales whose list
// separator is not a comma, a cell can also start after ';', a tab or a newline.
std::string EscapeFormulas(std::string_view text) {
  std::string safe;
  bool starts_cell = true;
  for (const char character : text) {
    const auto is_in = [&](std::string_view set) { return Contains(set, {&character, 1}); };
    if (starts_cell && is_in("=+-@")) safe += '\'';
    safe += character;
    starts_cell = is_in(";\t\n") || (starts_cell && is_in(" \""));
  }
  return safe;
}

template <class T>
std::string CsvCell(const T& value) {
  if constexpr (kIsA<T, std::optional>) {
    return value ? CsvCell(*value) : "";
  } else if constexpr (std::is_arithmetic_v<T>) {
    return fmt::format("{}", value);
  } else if constexpr (NamedEnum<T>) {
    return std::string(NameOf(value));
  } else if constexpr (kIsA<T, Id> || std::is_same_v<T, RawJson>) {
    return CsvCell(value.text);
  } else if constexpr (std::is_same_v<T, std::string>) {
    std::string text = EscapeFormulas(EscapeForTerminal(value));
    if (text.find_first_of(",;\"\t\n") == std::string::npos) return text;
    return '"' + Replace(text, "\"", "\"\"") + '"';
  } else {
    return value.empty() ? "" : CsvCell(ToJson(value));
  }
}

// Calls `visit(column, cell)` for each JSON key of `record`. An interval gives two columns.
template <class T>
void ForEachCsvCell(const T& record, const auto& visit) {
  T::Fields(record, [&]<class Value>(const std::string& key, const Value& value) {
    if constexpr (std::is_same_v<Value, std::optional<runner::ConfidenceInterval>>) {
      visit(key + "_low", value ? CsvCell(value->low) : "");
      visit(key + "_high", value ? CsvCell(value->high) : "");
    } else {
      visit(key, CsvCell(value));
    }
  });
}

template <class T>
void PrintCsvHeader() {
  std::vector<std::string> keys;
  ForEachCsvCell(T(), [&](const std::string& key, const std::string&) { keys.push_back(key); });
  Print(fmt::format("{}", fmt::join(keys, ",")));
}

template <class T>
void PrintCsvRow(const T& record) {
  std::vector<std::string> cells;
  ForEachCsvCell(record,
                 [&](const std::string&, const std::string& cell) { cells.push_back(cell); });
  Print(fmt::format("{}", fmt::join(cells, ",")));
}

}  // namespace

void PrintCsv(Database& database, const runner::Job& job) {
  PrintCsvHeader<runner::RolloutResult>();
  runner::ForEachResult(database, job, [](const runner::RolloutResult& result) {
    PrintCsvRow(result);
    return true;
  });
}

void PrintCsv(const std::vector<runner::TaskBreakdownGroup>& groups) {
  PrintCsvHeader<runner::TaskBreakdownGroup>();
  for (const runner::TaskBreakdownGroup& group : groups) PrintCsvRow(group);
}

}  // namespace dsec::cli
