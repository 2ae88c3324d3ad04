// Finds a table's header and its separator, under a `sep=` line or a title if there is one.
#pragma once

#include "cli/batch/csv.h"
#include "cli/text_reader.h"

namespace tokendraw::cli {

struct TableHeader {
  Cells cells;  // As the file has them.
  char separator = ',';
  std::size_t line = 0;
  bool has_title = false;
};

// Skips to the end of the header, which is the first row that has all of `columns`. `usual` wins
// among separators that fit equally. Unless the file `is_table` for certain, it may be plain text:
// then nothing is skipped or returned. Throws InvalidRequest if it is ambiguous.
std::optional<TableHeader> read_header(TextReader& text, const std::vector<std::string>& columns,
                                       char usual, bool is_table);

// The cells without the white space around them.
Cells names_in(const Cells& cells);

std::size_t count_filled(const Cells& cells);

}  // namespace tokendraw::cli
