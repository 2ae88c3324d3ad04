// The syntax of CSV and TSV (RFC 4180, with any separator), in both directions.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tokendraw::cli {

using Cells = std::vector<std::string>;

// The separator of a file with one column, where a comma needs no quotes.
inline constexpr char kNoSeparator = '\n';

struct CsvRow {
  Cells cells;
  std::size_t bytes = 0;  // With its LF.
};

// The row that `text` starts with. Nothing if it lacks its LF, or has a quote that is left open.
// Quotes that do not enclose a whole cell are part of it, as in `"Hello," he said`.
std::optional<CsvRow> parse_csv_row(std::string_view text, char separator);

// A row and its LF. A cell that a spreadsheet would run as a formula gets an apostrophe first.
std::string format_csv_row(const Cells& cells, char separator);

}  // namespace tokendraw::cli
