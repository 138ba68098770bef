// The interface of the readers that turn the bytes of one format into rows, for rows.cc.

#pragma once

#include <memory>
#include <string_view>

#include "runner/rows/rows.h"

namespace dsec::runner {

class RowReader {
 public:
  virtual ~RowReader() = default;

  // Takes the next piece of the input, which has no byte order mark.
  virtual void Feed(std::string_view bytes) = 0;
  virtual void Finish() = 0;
  // Visits the complete rows so far, and then throws `error` with the current line.
  [[noreturn]] virtual void FailAtLine(const Error& error) = 0;
};

// Whether an object that is not in an array may span several lines.
enum class JsonLineBreakPolicy : uint8_t { kOneObjectPerLine, kAnyLineBreaks };

// `file` and `visit` must outlive the reader.
std::unique_ptr<RowReader> MakeJsonReader(const RowFile& file, JsonLineBreakPolicy layout,
                                          const RowVisitor& visit);
// `usual_separator` is the one that the file's extension suggests.
std::unique_ptr<RowReader> MakeCsvReader(const RowFile& file, char usual_separator,
                                         const RowVisitor& visit);

}  // namespace dsec::runner
