// Records from the rows of a CSV or TSV file.
#pragma once

#include "cli/batch/records.h"

namespace tokendraw::cli {

// The arguments are read_header()'s. Null if the file is plain text.
std::unique_ptr<RecordReader> table_records(TextReader& text,
                                            const std::vector<std::string>& columns, char usual,
                                            bool is_table);

}  // namespace tokendraw::cli
