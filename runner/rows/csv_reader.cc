// Reads rows from CSV or TSV as spreadsheets save it. It works out the separator and the header's
// line from the start of the file. Every field is a string.

#include <algorithm>
#include <optional>
#include <set>
#include <span>
#include <tuple>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "runner/rows/csv_records.h"
#include "runner/rows/row_reader.h"

namespace dsec::runner {
namespace {

constexpr Bytes kSampleSize = MiB(1);
constexpr size_t kMostSampleRecords = 100;
constexpr char kNoSeparator = '\0';  // For a file with one column.

// One way to read a file.
struct CsvLayout {
  CsvDialect dialect;
  int64_t header_line = 0;
  size_t columns = 0;
  double fit = 0;  // The share of the sampled rows that have as many cells as the header.
};

// A title fills one cell, or a few cells of a row that is as long as the table's rows.
bool IsTitle(const CsvRecord& record, const CsvRecord& next) {
  if (record.CountFilledCells() == 1) return true;
  return 2 * record.width() <= next.width() && record.cells.size() >= next.width();
}

CsvLayout TryDialect(std::string_view sample, CsvDialect dialect) {
  std::vector<CsvRecord> records;
  CsvSplitter splitter(dialect, [&](CsvRecord record) {
    if (records.size() < kMostSampleRecords) records.push_back(std::move(record));
  });
  const bool is_valid = Succeeds([&] {
    splitter.Feed(sample);
    if (sample.size() < kSampleSize.count) splitter.Finish();
  });
  // A quote that is plain text makes the file invalid, or joins cells.
  const auto has_tab = [](const CsvRecord& record) {
    return std::ranges::any_of(record.cells, [](const auto& cell) { return Contains(cell, "\t"); });
  };
  if (dialect.separator == '\t' && dialect.has_quoting &&
      (!is_valid || std::ranges::any_of(records, has_tab))) {
    const CsvLayout unquoted = TryDialect(sample, {.separator = '\t', .has_quoting = false});
    if (unquoted.fit == 1) return unquoted;
  }
  auto header = records.begin();
  while (records.end() - header > 1 && IsTitle(header[0], header[1])) ++header;
  if (header == records.end() || header->width() < 2) return {};
  const auto fits = [&](const CsvRecord& row) {
    return row.cells.size() >= header->width() && row.width() <= header->cells.size();
  };
  const auto rows = static_cast<double>(records.end() - header - 1);
  const auto fitting = static_cast<double>(std::count_if(header + 1, records.end(), fits));
  const double fit = rows > 0 ? fitting / rows : 0;
  // Otherwise some text in a file of one column just happens to have this separator.
  if (header != records.begin() && fit <= 0.5) return {};
  dialect.trims_spaces = header->cells[1].starts_with(' ');
  return {dialect, header->line, header->width(), fit};
}

CsvLayout ChooseLayout(std::string_view sample, char usual_separator) {
  // Excel names the separator in this way.
  if (sample.size() > 5 && Lower(sample.substr(0, 4)) == "sep=" && std::isspace(sample[5]) != 0) {
    const CsvDialect named{sample[4]};
    const CsvLayout layout = TryDialect(sample.substr(5), named);
    return layout.columns > 0 ? layout : CsvLayout{named, 2};
  }
  std::vector<CsvLayout> layouts;
  for (const char separator : {',', ';', '\t', '|'}) {
    layouts.push_back(TryDialect(sample, {separator}));
  }
  const auto rank = [](const CsvLayout& layout) {
    return std::tuple(layout.fit > 0.5, layout.columns, layout.fit);
  };
  std::ranges::sort(layouts, std::greater(), [&](const CsvLayout& layout) {
    return std::pair(rank(layout), -layout.dialect.separator);
  });
  if (layouts[0].columns == 0) return {{kNoSeparator}};
  if (rank(layouts[0]) == rank(layouts[1]) && usual_separator != '\t') {
    throw Error(Code::kInvalid,
                fmt::format("both '{}' and '{}' could separate the columns",
                            layouts[0].dialect.separator, layouts[1].dialect.separator),
                "name the separator in a first line such as: sep=;");
  }
  const auto usual = std::ranges::find_if(layouts, [&](const CsvLayout& layout) {
    return layout.dialect.separator == usual_separator && rank(layout) == rank(layouts[0]);
  });
  return usual != layouts.end() ? *usual : layouts[0];
}

Error NotUtf8Csv() {
  return {Code::kInvalid, "the text is not UTF-8", R"(save the file as "CSV UTF-8")"};
}

class CsvReader final : public RowReader {
 public:
  CsvReader(const RowFile& file, char usual_separator, const RowVisitor& visit)
      : file_(file), usual_separator_(usual_separator), visit_(visit) {}

  void Feed(std::string_view bytes) override {
    if (splitter_) {
      WithLine([&] { splitter_->Feed(bytes); });
    } else if (sample_.append(bytes).size() >= kSampleSize.count) {
      ReadSample();
    }
  }

  void Finish() override {
    if (!splitter_) ReadSample();
    WithLine([&] { splitter_.value().Finish(); });
  }

  [[noreturn]] void FailAtLine(const Error& error) override {
    throw error.Within(fmt::format("{}:{}", file_.name, splitter_ ? splitter_->line() : 1));
  }

 private:
  void WithLine(const std::function<void()>& body) {
    try {
      body();
    } catch (const Error& error) {
      FailAtLine(error);
    }
  }

  void ReadSample() {
    WithLine([&] {
      if (sample_.starts_with("\xFF\xFE") || sample_.starts_with("\xFE\xFF")) throw NotUtf8Csv();
      const CsvLayout layout = ChooseLayout(sample_, usual_separator_);
      header_line_ = layout.header_line;
      splitter_.emplace(layout.dialect, std::bind_front(&CsvReader::AddRecord, this));
      splitter_->Feed(std::exchange(sample_, {}));
    });
  }

  void AddRecord(CsvRecord record) {
    if (record.line < header_line_) return;
    if (names_.empty()) {
      ReadHeader(record);
      return;
    }
    if (record.width() > names_.size()) {
      throw Error(Code::kInvalid,
                  fmt::format("the row has {} cells, but the header in line {} has {}",
                              record.width(), header_line_, names_.size()),
                  fmt::format("name every column, and put a cell that contains the separator "
                              "between quotes. If line {} is a title, remove it",
                              header_line_));
    }
    record.cells.resize(names_.size());
    Json fields = Json::object();
    // The names are unique, and the object's own insertion would take quadratic time.
    auto& members = static_cast<Json::object_t::Container&>(fields.get_ref<Json::object_t&>());
    members.reserve(names_.size());
    for (size_t i = 0; i < names_.size(); ++i) {
      if (!names_[i].empty()) members.emplace_back(names_[i], std::move(record.cells[i]));
    }
    visit_({.line = record.line, .text = StrictDump(fields), .fields = fields});
  }

  // A column without a name, such as the index that pandas writes, is left out. A cell after the
  // last named column is an error, since a stray separator may have put it there.
  void ReadHeader(const CsvRecord& record) {
    header_line_ = record.line;
    std::set<std::string_view> seen;
    for (const std::string& cell : std::span(record.cells).first(record.width())) {
      const std::string_view name = Trim(cell);
      if (!name.empty() && !seen.insert(name).second) {
        throw Error(Code::kInvalid, fmt::format("the header has the column '{:.80}' twice", name));
      }
      names_.emplace_back(name);
    }
    std::ignore = StrictDump(names_);
  }

  static std::string StrictDump(const Json& json) {
    try {
      return json.dump();
    } catch (const Json::type_error&) {
      throw NotUtf8Csv();
    }
  }

  const RowFile& file_;
  char usual_separator_;
  const RowVisitor& visit_;
  std::string sample_;
  std::optional<CsvSplitter> splitter_;
  int64_t header_line_ = 0;
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<RowReader> MakeCsvReader(const RowFile& file, char usual_separator,
                                         const RowVisitor& visit) {
  return std::make_unique<CsvReader>(file, usual_separator, visit);
}

}  // namespace dsec::runner
